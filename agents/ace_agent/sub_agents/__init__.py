"""The three roles: Generator, Reflector and Curator."""
