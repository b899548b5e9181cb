import contextlib
import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import adversarium as adv
from adversarium.core.registry import MEMBERSHIP, ROBUSTNESS
from adversarium.core.specs import parse_spec

literals = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(literals)
def test_literals_survive_a_spec(value):
    assert parse_spec(f"art.Name(option={value!r})") == ("art.Name", {"option": value})


@given(st.text("pgd()=,*/-.[]'0e19 \\\0", max_size=24))
def test_any_text_is_a_spec_or_an_input_error(text):
    with contextlib.suppress(adv.InputError):
        assert all(attack.name for attack in ROBUSTNESS.resolve([text]))


def test_fractions_and_lists_of_specs():
    fgsm, pgd = ROBUSTNESS.resolve("fgsm, pgd(step_size=2/255, random_start=false)")
    assert (fgsm.name, pgd.options) == ("fgsm", {"step_size": 2 / 255, "random_start": False})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("pdg", "Did you mean 'pgd'"),
        ("pgd(step=3)", "Did you mean 'steps'"),
        ("pgd(rng=3)", "Unknown option"),
        ("pgd(20)", "name each option"),
        ("pgd(steps=1, steps=2)", "name each option|Can't read"),
        ("pgd(steps=0)", "greater than 0"),
        ("pgd(steps=2.5)", "integer"),
        ("pgd(steps=", "Can't read"),
        ("pgd(steps=1/0)", "not a literal"),
        ("pgd(steps=9**9**9)", "not a literal"),
        ("pgd(steps=print('run'))", "not a literal"),
        ("pgd(steps='a'*9)", "not a literal"),
        (3, "Give names"),
        (lambda x: x, r"must take \(model, x, y, threat\)"),
    ],
)
def test_bad_specs(spec, message, capsys):
    with pytest.raises(adv.InputError, match=message):
        ROBUSTNESS.resolve([spec])
    assert not capsys.readouterr().out


def test_a_cell_can_run_twice_but_built_ins_stay():
    for power in (1, 2):
        adv.register.membership("mine")(
            functools.partial(lambda logits, y, *, p: logits**p, p=power)
        )
    assert MEMBERSHIP.resolve("mine")[0](3, None) == 9
    with pytest.raises(adv.InputError, match="built-in"):
        adv.register.membership("loss")(lambda logits, y: y)
    with pytest.raises(adv.InputError, match="one word"):
        adv.register.attack(lambda model, x, y, threat: x)
