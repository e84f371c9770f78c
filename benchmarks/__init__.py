"""Measurements, run as `uv run python -m benchmarks.NAME`."""
