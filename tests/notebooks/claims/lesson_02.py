PARAMETERS = {"size": 200}

assert leaks["pytorch"].table.verdict.equals(leaks["tensorflow"].table.verdict)
assert np.allclose(*(each.table.advantage for each in leaks.values()), equal_nan=True)
assert guess[member].mean() > 0.9 > 0.6 > overall["balanced_accuracy"]
assert believable < 0.012
