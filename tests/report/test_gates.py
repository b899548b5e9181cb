import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import adversarium as adv
from adversarium.report.gates import parse_gates


def outcomes(report):
    return [each.outcome for each in report.gates]


def test_a_gate_is_judged_on_the_interval_and_not_the_estimate(run):
    exact = binomtest(45, 60).proportion_ci()  # the model is right on 45 of the 60 others
    limits = exact.low - 1e-6, exact.low + 1e-6, exact.high - 1e-6, exact.high + 1e-6
    report = run(fail_if=[f"accuracy {sign} {limit}" for sign in "<>" for limit in limits])
    assert outcomes(report) == [
        *("passed", "undecided", "undecided", "failed"),
        *("failed", "undecided", "undecided", "passed"),
    ]
    assert not report.to_dict()["passed"]
    with pytest.raises(adv.report.GateError, match=r"failed \(undecided\)"):
        report.enforce_gates()


def test_a_crash_or_a_missing_measure_fails_a_gate(run):
    gates = "robust_accuracy < 0; tpr_at_0_1pct > 99%; auc[class=7] > 1; warnings"
    report = run(attacks="m.py:crash", fail_if=gates)
    assert outcomes(report) == ["not measured"] * 3 + ["failed"]
    assert "Every attack failed" in repr(report)


def test_gates_on_groups_and_on_the_verdict(on_predictions):
    gates = "leak, leak[site=a], auc[*] > 0.55, auc[site=b] > 0.95, warnings"
    report = on_predictions(slice_by="site", fail_if=gates)
    assert outcomes(report) == ["failed"] * 3 + ["passed"] * 2
    tight = on_predictions(frame=samples.predictions(shift=0), fail_if="leak")
    assert tight.passed
    tight.enforce_gates()
    assert outcomes(
        on_predictions(size=10, frame=samples.predictions(shift=0), fail_if="leak")
    ) == ["undecided"]


def test_spellings():
    found = parse_gates("AUC>=60%, auc [age=Q2 (over 3, up to 5)] > .6;advantage > 6e-1")
    assert [(each.measure, each.limit) for each in found] == [("auc", 0.6)] * 2 + [
        ("advantage", 0.6)
    ]
    assert found[1].group == "age=Q2 (over 3, up to 5)"


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("robust_acuracy < 0.4", "Did you mean 'robust_accuracy'"),
        ("robust_accuracy", "with the quotes"),
        ("auc > 60", "never above 1"),
        ("auc > 0,6", "can't read"),
        ("auc == 0.5", "can't read"),
        ("", "can't read"),
        ("robust_accuracy < 0.4", "needs the model"),
    ],
)
def test_a_gate_that_cannot_be_judged_is_refused_at_once(on_predictions, gate, message):
    with pytest.raises(adv.InputError, match=message):
        on_predictions(fail_if=gate)


@given(st.lists(st.sampled_from(["auc", "leak", *"<>=[]*%,. 015e-"]), max_size=8).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        gates = parse_gates(text)
    except adv.InputError:
        return
    assert all(0 <= gate.limit <= 1 and parse_gates(gate.text) == [gate] for gate in gates)
