"""Training a playbook from cases, and measuring what it gains."""
