"""Taking secrets and personal details out of text."""

from ace_agent.redaction.rules import PLACEHOLDER, name_part, pseudonym, redact, redact_and_clip

__all__ = ["PLACEHOLDER", "name_part", "pseudonym", "redact", "redact_and_clip"]
