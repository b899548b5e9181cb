PARAMETERS = {}

assert checklist, checklist
assert set(standings.matches.failed) == {""}
score = standings.table.set_index(["track", "name"]).score
champion = score["untargeted", "baseline: champion"]
boundary = score["untargeted", "baseline: boundary"]
assert champion < boundary < score["untargeted", "My team"] < 2 * boundary
untargeted = standings.results.query("track == 'untargeted'")
reach = untargeted.pivot_table("distance", "image", "model", "min")
both_right = reach[(reach > 0).all(axis=1)].median()
assert both_right["baseline: robust"] > both_right["baseline: plain"]
assert score["targeted", "baseline: champion"] > champion
