"""Interactive views. Each shows the Python call that reproduces what is on screen."""

from adversarium.display.attack_widget import attack
from adversarium.display.explore_widget import explore
from adversarium.display.leaderboard_widget import leaderboard
from adversarium.display.query_widgets import progress, race
from adversarium.display.roc_widget import roc
from adversarium.display.transfer_widget import transfer

__all__ = ["attack", "explore", "leaderboard", "progress", "race", "roc", "transfer"]
