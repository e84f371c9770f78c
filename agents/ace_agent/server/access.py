"""`ACE_API_TOKEN`: when it is required, and what proves that a client has it."""

import hashlib
import hmac
import ipaddress
import time

from starlette.requests import HTTPConnection

from ace_agent.errors import SettingsError
from ace_agent.settings import Settings

COOKIE = "ace_session"
SESSION_SECONDS = 7 * 24 * 3_600
_SHORTEST = 16
_MAKE_ONE = "`openssl rand -hex 32` makes one."


class Token:
    def __init__(self, secret: str) -> None:
        self._digest = hashlib.sha256(secret.encode()).digest()

    @staticmethod
    def of(settings: Settings) -> "Token | None":
        secret = _secret(settings)
        return Token(secret) if secret else None

    def matches(self, offered: bytes) -> bool:
        # As digests, so that the time taken does not tell the token's length either.
        return hmac.compare_digest(hashlib.sha256(offered.strip()).digest(), self._digest)

    def new_session(self) -> str:
        """A signed expiry time, which every server with the same token accepts."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def admits(self, client: HTTPConnection) -> bool:
        scheme, _, offered = client.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.matches(offered.encode("latin-1"))
        session = client.cookies.get(COOKIE, "")
        expiry = session.partition(".")[0]
        is_ours = hmac.compare_digest(session.encode(), self._signed(expiry).encode())
        return is_ours and int(expiry) > time.time()

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._digest, expiry.encode(), 'sha256').hexdigest()}"


def require_token(settings: Settings, host: str) -> None:
    """Raise unless it is safe to listen on this address."""
    if _is_loopback(host):
        return
    if not (secret := _secret(settings)):
        raise SettingsError(
            f"Set ACE_API_TOKEN to listen on {host or 'every address'}, or anyone who can reach "
            f"the port could use the model and change the playbook. {_MAKE_ONE}"
        )
    if len(secret) < _SHORTEST:
        raise SettingsError(
            f"Beyond loopback, ACE_API_TOKEN needs at least {_SHORTEST} characters. {_MAKE_ONE}"
        )


def _secret(settings: Settings) -> str:
    return settings.api_token.get_secret_value().strip() if settings.api_token else ""


def _is_loopback(host: str) -> bool:
    """No other name counts, whatever it resolves to: ADK checks `Host` only for these."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
