"""The chat of `ace dev`."""
