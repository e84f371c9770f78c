"""Reads data sets of questions and answers from CSV, JSON and Excel files."""

from ace_agent.training.data.reading import read_cases, with_setting

__all__ = ["read_cases", "with_setting"]
