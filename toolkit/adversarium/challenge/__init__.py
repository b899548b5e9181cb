"""Models against attacks over HTTP, after the NIPS 2018 Adversarial Vision Challenge."""

from adversarium.challenge.net.client import remote_model
from adversarium.challenge.net.server import ModelServer, model_server
from adversarium.challenge.net.wire import BudgetError

__all__ = ["BudgetError", "ModelServer", "model_server", "remote_model"]
