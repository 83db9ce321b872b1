"""Teaching tools: grid approximation, a recorded Metropolis walk, and the lectures' data."""

from .grid import Grid, grid_approximation
from .perth import Weather, perth_weather
from .walk import Walk, metropolis, step_size_study

__all__ = ["Grid", "Walk", "Weather", "grid_approximation", "metropolis", "perth_weather", "step_size_study"]
