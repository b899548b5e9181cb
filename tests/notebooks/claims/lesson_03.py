PARAMETERS = {"size": 2000}

found = leak.tpr_at(0.01).set_index("attack")
assert found.tpr_low["rmia"] > found.tpr_high["loss"]
assert found.tpr_low["loss"] < 0.01
assert min(found.tpr["lira"], found.tpr["rmia"]) > found.tpr.drop(["lira", "rmia"]).max()
assert audit_with(2).tpr_at(0.01).set_index("attack").tpr["rmia"] > 2 * found.tpr["loss"]
assert blind.table.advantage_naive[1] >= blind.table.advantage_naive[0] > 0
hard = gain.argmax()
assert log_odds[inside[:, hard], hard].min() > log_odds[~inside[:, hard], hard].max()
bands = risks.groupby(band)[["risk", "member"]].mean()
assert (bands.risk - bands.member).abs().max() < 0.1
assert risks.risk.between(0.35, 0.65).mean() > 0.5
