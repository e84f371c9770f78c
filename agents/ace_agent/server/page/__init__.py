"""The playbook page: what the JSON routes return, as HTML with no script."""
