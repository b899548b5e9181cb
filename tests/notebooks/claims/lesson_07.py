PARAMETERS = {"size": 30}

for name in defences:
    assert claimed[name].robust_accuracy > undefended.robust_accuracy, name
    assert claimed[name].warnings, name
    assert broken[name].robust_accuracy < min(0.11, claimed[name].robust_accuracy), name
assert broken["trained"].robust_accuracy > max(0.4, claimed["trained"].robust_accuracy - 0.11)
assert claimed["trained"].robust_accuracy < claimed["very sure"].robust_accuracy
assert broken["trained"].warnings == undefended.warnings == []
