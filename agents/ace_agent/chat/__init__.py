"""The chat's slash commands, its messages, and its view of the playbook."""
