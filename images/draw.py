"""Redraw the README's pictures: `make images`."""

from pathlib import Path

import adversarium as adv

HERE = Path(__file__).parent
NAME = "fashion-cnn"

model, members, others = adv.zoo.load(NAME), adv.zoo.members(NAME), adv.zoo.non_members(NAME)
references = adv.membership.load_references(NAME)
attacks = ["loss", "learned", "lira", "rmia"]
leak = adv.membership.audit(model, members, others, attacks, references=references)
adv.plots.roc(leak).savefig(HERE / "roc.png", dpi=100)

fooled = adv.robustness.audit(model, others[:100], adv.Threat("inf", eps=8 / 255))
adv.plots.examples(fooled, n=4).savefig(HERE / "examples.png", dpi=100)
