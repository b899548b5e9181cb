PARAMETERS = {"size": 12}

median = by_labels.select(slices="all").set_index("attack").median_distance
assert max(median["cgba"], median["hop_skip_jump"]) < median["boundary"]
assert 0 < by_scores.table.n_fooled[0] <= white_box.n_fooled
assert by_labels.records.queries.max() == 500
