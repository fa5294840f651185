"""Many recipes and seeds to runs, tables and one report."""

from .plan import Cell, Grid, Sweep, read_grid
from .running import Outcome, commands, run_grid

__all__ = ["Cell", "Grid", "Outcome", "Sweep", "commands", "read_grid", "run_grid"]
