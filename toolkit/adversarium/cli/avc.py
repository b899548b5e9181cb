"""The Adversarial Vision Challenge's commands, as other names for `adversarium challenge`."""

import sys

from adversarium.cli import main


def test_model() -> None:
    _run("test-model")


def test_untargeted_attack() -> None:
    _run("test-attack", "--mode", "untargeted")


def test_targeted_attack() -> None:
    _run("test-attack", "--mode", "targeted")


def _run(*words: str) -> None:
    sys.argv = ["adversarium", "challenge", *words, *sys.argv[1:]]
    main()
