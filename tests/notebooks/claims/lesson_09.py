PARAMETERS = {"size": 100}

assert by_loop > 2 * by_noise
assert abs(by_loop - was_fooled.sum()) <= 2
single = pairs[:9]
assert single.query("white_box").success.mean() > single.query("not white_box").success.mean()
assert single.success[1] > single.success[2]  # the transformer is the harder target
assert (cosines.cosine_low > 0).all()
assert curve.groupby("target").success.is_monotonic_increasing.all()
plain, coarse = (each.rings.frequency @ each.rings.share for each in spectra.values())
assert coarse < plain
playground.controls["input_transformation"].value = "mirror_solution"
assert playground.error is None
