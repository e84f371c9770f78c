"""The learning core: experience, reflection, delta, commit."""
