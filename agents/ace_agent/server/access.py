"""The tokens, and the sessions that they sign."""

import hashlib
import hmac
import ipaddress
import time

from fastapi import Request
from pydantic import SecretStr

from ace_agent.errors import SettingsError
from ace_agent.settings import Settings

COOKIE = "ace_session"
SESSION_SECONDS = 7 * 24 * 3_600
_SHORTEST = 16
_MAKE_ONE = "`openssl rand -hex 32` makes one."
IS_AGENT = "ace.has_agent_token"  # a key of the request's scope


class Token:
    def __init__(self, secret: str) -> None:
        self._digest = hashlib.sha256(secret.encode()).digest()

    @staticmethod
    def of(setting: SecretStr | None) -> "Token | None":
        secret = _secret(setting)
        return Token(secret) if secret else None

    def matches(self, offered: bytes) -> bool:
        # As digests, so that the time taken does not tell the token's length either.
        return hmac.compare_digest(hashlib.sha256(offered.strip()).digest(), self._digest)

    def new_session(self) -> str:
        """A signed expiry time, which every server with the same token accepts."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def has_signed(self, session: str) -> bool:
        expiry = session.partition(".")[0]
        is_ours = hmac.compare_digest(session.encode(), self._signed(expiry).encode())
        return is_ours and int(expiry) > time.time()

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._digest, expiry.encode(), 'sha256').hexdigest()}"


def require_tokens(settings: Settings, host: str) -> None:
    """Raise unless the tokens fit together, and it is safe to listen on this address."""
    full, agents = _secret(settings.api_token), _secret(settings.agent_token)
    if agents and not full:
        raise SettingsError(
            "ACE_AGENT_TOKEN limits nobody while the other routes are open. "
            f"Set ACE_API_TOKEN too. {_MAKE_ONE}"
        )
    if agents and agents == full:
        raise SettingsError(
            "ACE_AGENT_TOKEN must differ from ACE_API_TOKEN, or it would open every route. "
            f"{_MAKE_ONE}"
        )
    if _is_loopback(host):
        return
    if not full:
        raise SettingsError(
            f"Set ACE_API_TOKEN to listen on {host or 'every address'}, or anyone who can reach "
            f"the port could use the model and change the playbook. {_MAKE_ONE}"
        )
    for name, secret in (("ACE_API_TOKEN", full), ("ACE_AGENT_TOKEN", agents)):
        if 0 < len(secret) < _SHORTEST:
            raise SettingsError(
                f"Beyond loopback, {name} needs at least {_SHORTEST} characters. {_MAKE_ONE}"
            )


def has_agent_token(request: Request) -> bool:
    """Whether the request came in with `ACE_AGENT_TOKEN`, and so may do less."""
    return IS_AGENT in request.scope


def _secret(setting: SecretStr | None) -> str:
    return setting.get_secret_value().strip() if setting else ""


def _is_loopback(host: str) -> bool:
    """No other name counts, whatever it resolves to: ADK checks `Host` only for these."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
