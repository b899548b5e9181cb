import matplotlib as mpl
import numpy as np
import pytest
from toys import conv_net, linear, own_labels

import adversarium as adv

PNG = b"\x89PNG"


def test_the_roc_is_log_log_and_holds_the_results_points(leak):
    (axes,) = adv.plots.roc(leak, "loss").axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    points = set(leak.roc("loss")[["fpr", "tpr"]].itertuples(index=False, name=None))
    assert {tuple(point) for point in axes.lines[0].get_xydata() if point.min() > 0.001} <= points


def test_slices_draw_the_tables_intervals(leak):
    (axes,) = adv.plots.slices(leak, "loss", "class").axes
    drawn = np.array(axes.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(
        drawn, leak.select("loss", "class")[["advantage_low", "advantage_high"]]
    )


def test_the_gallery_shows_the_highest_scoring_members(leak, members):
    top = leak.records.query("attack == 'loss' and member").score.to_numpy().argmax()
    shown = adv.plots.exposed(leak, members, "loss", n=3).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown, members.x[top, 0], atol=1e-6)


def test_every_plot_renders_and_leaves_matplotlib_alone(leak, fooled, members):
    settings = mpl.rcParams["font.size"], mpl.rcParams["text.parse_math"]
    model = adv.Classifier(conv_net(), (0, 1))
    smallest = adv.robustness.audit(model, own_labels(model, 6, 3, 8, 8), adv.Threat("2"), ["fgsm"])
    figures = [
        adv.plots.roc(leak, log=False, slice_name="class=1"),
        adv.plots.scores(leak, "rule"),
        adv.plots.tradeoff({"a": leak}, "loss"),
        adv.plots.tradeoff({"a": leak}, "loss", fpr=0.001),
        adv.plots.images(members[:1]),
        adv.plots.accuracy(smallest),
        *(
            draw(each)
            for each in (fooled, smallest)
            for draw in (adv.plots.slices, adv.plots.example, adv.plots.examples)
        ),
    ]
    assert all(figure._repr_png_()[0].startswith(PNG) for figure in figures)
    assert (mpl.rcParams["font.size"], mpl.rcParams["text.parse_math"]) == settings


def test_what_cannot_be_drawn_is_named(leak, fooled, members):
    table = adv.robustness.audit(
        adv.Classifier(linear(), (0, 1)), own_labels(linear(), 5, 12), adv.Threat("inf", 0)
    )
    for call, message in [
        (lambda: adv.plots.roc(fooled), "MembershipResult"),
        (lambda: adv.plots.accuracy(fooled), "eps=None"),
        (lambda: adv.plots.example(fooled, 80), "has 80 records"),
        (lambda: adv.plots.example(table), "not images"),
        (lambda: adv.plots.examples(table), "No record was fooled"),
        (lambda: adv.plots.exposed(leak, members[:5]), "same ones"),
    ]:
        with pytest.raises(adv.InputError, match=message):
            call()
