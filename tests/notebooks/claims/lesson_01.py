PARAMETERS = {"size": 1000}

assert leak.select("rule", "all").verdict.item() == "leak"
assert set(leak.select("rule", "correctness").verdict) == {"not applicable"}
worst = leak.select("rule", "class").nlargest(1, "advantage")
assert worst.slice.item() in ("class=2", "class=4", "class=6")
assert sum(sham.verdict == "leak" for sham in shams) <= 1
assert abs(classes.advantage.mean()) < 0.06
assert classes.advantage_naive.mean() > leak.select("loss", "all").advantage.item()
