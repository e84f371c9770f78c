"""The stages (experience, verdict, reflect, propose, check, commit) and their worker."""
