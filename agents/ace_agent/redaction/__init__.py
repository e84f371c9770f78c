"""Taking secrets and personal details out of text. The rules catch common forms, not all."""

from ace_agent.redaction.allow_list import AllowList
from ace_agent.redaction.identifiers import name_part, pseudonym
from ace_agent.redaction.replacing import PLACEHOLDER, redact, redact_and_clip, use_allow_list

__all__ = [
    "PLACEHOLDER",
    "AllowList",
    "name_part",
    "pseudonym",
    "redact",
    "redact_and_clip",
    "use_allow_list",
]
