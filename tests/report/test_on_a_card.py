"""The report's parameters `device` and `batch_size`, on a stand-in card."""

import json

import numpy as np
import pandas as pd
import pytest
from card import NAME, plugged_in

import adversarium as adv

QUICK = {"model": "fashion-dp-8", "effort": "quick", "size": 24, "queries": 20}
TABLE_MODEL = """
import torch

def build():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
"""


def codes(report):
    return {each["code"] for each in report.to_dict()["diagnostics"]}


def test_a_report_runs_on_the_card_and_names_it(tmp_path):
    with plugged_in() as card:
        report = adv.report.run(**QUICK)
    adv.report.save(report, tmp_path)
    assert card.share == 1
    assert not codes(report) & {"attack-failed", "device-unused"}
    content = json.loads((tmp_path / "report.json").read_text())
    assert content["provenance"]["device"] == f"cuda:0 ({NAME})"
    for name in ("report.html", "report.md"):
        assert NAME in (tmp_path / name).read_text(encoding="utf-8")


def test_the_device_and_the_batch_size_can_be_chosen():
    with plugged_in() as card:
        content = adv.report.run(**QUICK, device="CPU", batch_size="5").to_dict()
    assert (card.share, max(card.batches), content["provenance"]["device"]) == (0, 5, "cpu")
    assert "--device cpu -p batch_size 5" in content["provenance"]["command"]


def test_a_device_that_is_not_there_is_refused_and_mps_gets_a_note():
    with pytest.raises(adv.InputError, match="device='gpu' can't be used"):
        adv.report.run(**QUICK, device="gpu")
    assert "device-unused" in codes(adv.report.run(**QUICK, device="mps"))


@pytest.mark.parametrize("norm", ["inf", "0"])
def test_a_network_for_tables_is_attacked_on_the_card(norm, tmp_path):
    (tmp_path / "model.py").write_text(TABLE_MODEL)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(-9, 9, (16, 4)) / [1, 3, 3, 3], columns=list("abcd"))
    table.assign(label=np.arange(16) % 2).to_csv(tmp_path / "rows.csv", index=False)
    files = {"model": f"{tmp_path}/model.py:build", "non_members": tmp_path / "rows.csv"}
    with plugged_in() as card:
        report = adv.report.run(**files, effort="quick", norm=norm, queries=30, integer="a")
    assert card.share == 1
    assert not codes(report) & {"attack-failed", "device-unused"}
