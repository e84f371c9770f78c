"""What the playbook, and each bullet, does to live traffic, measured against a holdout."""
