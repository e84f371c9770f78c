"""`--secret VARIABLE=NAME[:VERSION]`. No message repeats NAME, which may be a key by mistake."""

import os
import re
from collections.abc import Collection, Iterable
from typing import NoReturn, TypedDict

from ace_agent.base.redact import redact
from ace_agent.errors import InputError, SettingsError


class SecretReference(TypedDict):
    """A secret in Secret Manager, which the platform reads into a variable."""

    secret: str
    version: str


def read_references(flags: Iterable[str], allowed: Collection[str]) -> dict[str, SecretReference]:
    references = {}
    for flag in flags:
        variable, _, reference = flag.partition("=")
        if variable not in allowed:
            raise InputError(
                f"--secret takes VARIABLE=NAME, for one of {', '.join(sorted(allowed))}."
            )
        found = re.fullmatch(r"([\w-]{1,255})(?::([\w-]+))?", reference, re.ASCII)
        if not found or reference == os.environ.get(variable) or redact(found[1]) != found[1]:
            raise InputError(
                f"--secret {variable} takes NAME or NAME:VERSION of a secret in Secret Manager, "
                "never the value."
            )
        references[variable] = SecretReference(secret=found[1], version=found[2] or "latest")
    return references


def ask_for_reference(variable: str, reason: str) -> NoReturn:
    name = variable.lower().replace("_", "-")
    raise SettingsError(
        f"{reason} Put it in Secret Manager, and add --secret {variable}={name} "
        "(or your own name for the secret)."
    )
