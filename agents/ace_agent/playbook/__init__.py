"""Pure rules for playbooks: no model, no database, no ADK."""
