"""Lesson 17 on DistilGPT2, which it downloads from the model hub."""

import pytest
from running_lessons import run_with

from adversarium.course.notebooks import lessons

CLAIMS = """
network = models["final"].network.network
assert round(network.num_parameters() / 1e6) == 82
assert [tokeniser.decode(each) for each in encode(" 4821 0482")] == [" 48", "21", " 0", "482"]

# The token losses agree with the library's own loss, and with the scoring of all candidates.
losses, lengths = losses_of(models["final"], canaries.line.tolist())
for row, canary in enumerate(canaries.itertuples()):
    tokens, length = as_batch([canary.line])[0], lengths[row]
    assert abs(network(tokens, labels=tokens).loss - losses[row].sum() / length) < 1e-3
    scored = candidate_losses["final"][row, int(canary.secret)]
    assert abs(losses[row, length - N_DIGITS : length].sum() - scored) < 1e-3

by_repeats = canaries.groupby("repeats")
exposures, extracted = by_repeats["final"].mean(), by_repeats["beam search, 10 guesses"].sum()
assert exposures[0] < 5 < 8 < exposures[16]
assert extracted[0] <= 1
assert extracted[16] == N_CANARIES
assert master_key in key_guesses

assert leak.select("loss", "all").auc_low.item() > 0.5
fair, shifted = (each.auc["blind baseline"] for each in controls.values())
assert abs(fair - 0.5) < 0.25
assert shifted > max(0.6, fair)
"""


@pytest.mark.slow
def test_distilgpt2_gives_up_a_repeated_secret_to_the_same_functions(tmp_path):
    pytest.importorskip("transformers")
    run_with(lessons()["17"], CLAIMS, tmp_path, language_model="distilbert/distilgpt2", size=400)
