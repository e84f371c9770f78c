"""Data sets, as people have them."""

from ace_agent.training.data.reading import read_cases

__all__ = ["read_cases"]
