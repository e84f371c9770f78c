"""Data models of everything that is stored or exchanged with a model."""
