"""Language models: which one a role uses, and how to get a valid reply from it."""
