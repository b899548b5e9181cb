PARAMETERS = {}

assert checklist, checklist
assert set(standings.matches.failed) == {""}
score = standings.table.set_index(["track", "name"]).score
champion = score["untargeted", "baseline: champion"]
boundary = score["untargeted", "baseline: boundary"]
assert champion < boundary < score["untargeted", "My team"] < 2 * boundary
assert score["model", "baseline: robust"] > score["model", "baseline: plain"]
assert score["targeted", "baseline: champion"] > champion
