"""Models against attacks over HTTP, after the NIPS 2018 Adversarial Vision Challenge."""

from adversarium.challenge.baselines.entering import run_attack
from adversarium.challenge.checks import Checklist, check_attack, check_model
from adversarium.challenge.net.client import remote_model
from adversarium.challenge.net.server import ModelServer, model_server
from adversarium.challenge.net.wire import BudgetError
from adversarium.challenge.playing import tournament
from adversarium.challenge.results.standings import Standings, standings
from adversarium.challenge.rules import Rules
from adversarium.challenge.submissions import template

__all__ = [
    "BudgetError",
    "Checklist",
    "ModelServer",
    "Rules",
    "Standings",
    "check_attack",
    "check_model",
    "model_server",
    "remote_model",
    "run_attack",
    "standings",
    "template",
    "tournament",
]
