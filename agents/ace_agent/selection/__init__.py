"""Finding the bullets that matter for a question."""
