import sys

import numpy as np
import pytest
import samples

import adversarium as adv

SCRIPT = """
import numpy as np, samples, torch
from sklearn.linear_model import LogisticRegression
def scores(x):
    return samples.logits(x)
def labels(x):
    return samples.logits(x).argmax(1)
def layer():
    return samples.layer()
def broken():
    raise OSError("no weights")
def train(x, y, seed):
    return LogisticRegression().fit(x, y)
def top(logits, y):
    return logits.max(1)
def still(model, x, y, threat):
    return x
def crash(model, x, y, threat):
    raise RuntimeError("no luck")
Net = torch.nn.Linear
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A cheap report in a folder that holds `samples.problem()` and a script, m.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "m.py").write_text(SCRIPT)
    for name, (x, y) in zip("ab", samples.problem(), strict=True):
        np.savez(name, x=x, y=y)
    own = {"model": "m.py:layer", "members": "a.npz", "non_members": "b.npz"}
    return lambda **parameters: adv.report.run(**(own | samples.CHEAP | parameters))


@pytest.fixture
def on_predictions(tmp_path):
    def report(name="p.csv", frame=None, **parameters):
        (samples.predictions() if frame is None else frame).to_csv(tmp_path / name, index=False)
        return adv.report.run(predictions=tmp_path / name, **({"attacks": "loss"} | parameters))

    return report
