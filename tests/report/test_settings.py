import sys

import nbformat
import numpy as np
import pytest
from toys import uniform

import adversarium as adv
from adversarium.course import notebooks_folder
from adversarium.report.settings import Settings, read_settings

MODELS = """
import numpy as np, torch
def scores(x):
    return 9 * np.asarray(x)[:, :2] - 4
def layer():
    return torch.nn.Linear(3, 2)
def broken():
    raise OSError("no weights")
Net = torch.nn.Linear
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "m.py").write_text(MODELS)
    (tmp_path / "cut.keras").write_bytes(b"PK")
    for seed, name in enumerate("ab"):
        x = uniform(40, 3, seed=seed)
        np.savez(name, x=x, y=x[:, :2].argmax(1))
    np.savez("wide", x=50 * x, y=x[:, :2].argmax(1))
    np.savez("labels", x=x, y=np.arange(40))
    own = {"model": "m.py:layer", "members": "a.npz", "non_members": "b.npz"}
    return lambda **parameters: adv.report.run(read_settings(own | parameters))


def test_the_notebooks_defaults_are_the_settings():
    cells = nbformat.read(notebooks_folder() / "report.ipynb", 4).cells
    defaults = {}
    exec(
        next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])),
        {},
        defaults,
    )
    assert defaults == Settings().model_dump()


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("eps", ["1/1000", "1e-3", 0.001], 0.001),
        ("norm", [2, "2", "L2"], "2"),
        ("norm", [float("inf"), "Linf"], "inf"),
        ("bounds", ["-1,1", "(-1, 1)", "[-1.0, 1]", [-1, 1]], (-1, 1)),
        ("channels_first", ["false", "False", False], False),
        (
            "attacks",
            ["loss,pgd(steps=2, restarts=3)", "['loss', 'pgd(steps=2, restarts=3)']"],
            ["loss", "pgd(steps=2, restarts=3)"],
        ),
        ("slice_by", ["a b, c", "['a b', 'c']", ["a b", "c"]], ["a b", "c"]),
        ("size", ["100", 100.0], 100),
        ("eps", ["None", "null", None], None),
    ],
)
def test_spellings(name, spellings, value):
    assert all(getattr(read_settings({name: each}), name) == value for each in spellings)


def test_what_was_not_tested_is_said_in_the_findings(run):
    report = run(non_members="wide.npz")
    assert report.to_dict()["robustness"] is None
    assert "bounds are not given" in adv.report.sections(report)[0].html


def test_a_model_without_gradients_is_attacked_by_queries(run):
    report = run(model="m.py:scores", queries=50, eps=0.2)
    assert (report.fooled.attacks, report.fooled.records.queries.max()) == (["hop_skip_jump"], 50)
    assert "50 queries a record" in adv.report.sections(report)[-1].html


def test_a_table_model_gets_both_audits_without_pictures(run):
    html = "".join(section.html for section in adv.report.sections(run(norm=2, eps=0)))
    assert "Robustness by group" in html
    assert "Examples" not in html


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"size": 0}, "size is 0"),
        ({"seed": "x"}, "seed is 'x'"),
        ({"bounds": "wide"}, "Give a pair"),
        ({"bounds": "0,0.5"}, "leaves the model's bounds"),
        ({"eps": 8}, "8/255"),
        ({"eps": 1, "non_members": "wide.npz"}, "-p bounds"),
        ({"attacks": "los"}, "Did you mean 'loss'"),
        ({"attacks": "pgd(steps=0)"}, "greater than 0"),
        ({"attacks": "pgd", "model": "m.py:scores"}, "needs gradients"),
        ({"slice_by": "sex"}, "Unknown attribute"),
        ({"members": None}, "Give both"),
        ({"members": None, "non_members": None}, "needs data"),
        ({"members": "labels.npz"}, "out of range"),
        ({"references": "gone"}, "no file gone"),
        ({"model": "fashion"}, "Did you mean 'fashion-"),
        ({"model": "m.py"}, "m.py:build"),
        ({"model": "m.py:layr"}, "Did you mean 'layer'"),
        ({"model": "m.py:broken"}, "OSError: no weights"),
        ({"model": "m.py:Net"}, "is a class"),
        ({"model": "m.pt"}, r"Can't load a \.pt file"),
        ({"model": "cut.keras"}, r"Can't load cut\.keras"),
    ],
)
def test_bad_input_is_refused_before_any_audit(run, monkeypatch, parameters, message):
    monkeypatch.setattr(adv.membership, "audit", lambda *a, **k: pytest.fail("the audit began"))
    with pytest.raises(adv.InputError, match=message):
        run(**parameters)
