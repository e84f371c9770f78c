"""The database that holds playbooks, their history and pending work."""
