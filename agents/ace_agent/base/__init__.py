"""What the hooks share with the rest. It uses the standard library alone, and starts quickly."""
