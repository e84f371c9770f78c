"""What runs inside a coding agent's hooks. It starts quickly, on the standard library alone."""
