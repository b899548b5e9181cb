PARAMETERS = {"size": 100}

assert attacked == exact
assert abs(clean_accuracy - noisy_accuracy) < 0.05
by_attack = fooled.select(slices="all").set_index("attack").robust_accuracy
assert by_attack["pgd"] < by_attack["fgsm"] < noisy_accuracy - 0.2
trouser, shirt = fooled.select("pgd", ["class=1", "class=6"]).robust_accuracy
assert trouser > shirt
