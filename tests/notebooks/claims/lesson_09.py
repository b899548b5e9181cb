PARAMETERS = {"size": 100}

assert by_loop > 3 * by_noise
assert abs(by_loop - was_fooled.sum()) <= 2
single = pairs[:9]
assert single.query("white_box").success.mean() > single.query("not white_box").success.mean()
assert (cosines.cosine_low > 0).all()
assert curve.groupby("target").success.is_monotonic_increasing.all()
plain, coarse = (each.rings.frequency @ each.rings.share for each in spectra.values())
assert coarse < plain
with_yours.controls["input_transformation"].value = "mirror_solution"
assert with_yours.error is None
