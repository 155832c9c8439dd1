"""Sessions live in a signed cookie, so every worker and replica honours them and nothing has to be stored."""

import hashlib
import hmac
import re
import time
from dataclasses import dataclass

from app.errors import Unauthorized
from app.protocol.usage import Caller
from app.services import Services
from app.store.keys import digest_of

COOKIE = "smriti_session"
LIFETIME_SECONDS = 8 * 3600

_COOKIE = re.compile(r"(?P<key_id>\w{1,64})\.(?P<expires>\d{1,12})\.[0-9a-f]{64}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Session:
    auditor: Caller
    form_token: str
    """Proves that a form came from a page of this session."""

    def sent(self, form: dict[str, str]) -> bool:
        return hmac.compare_digest(form.get("token", "").encode(), self.form_token.encode())


class Sessions:
    def __init__(self, services: Services) -> None:
        self._audit, self._authenticator, self._keys = services.audit, services.authenticator, services.store.keys
        self._sarvam_digest = digest_of(services.settings.require_sarvam_key())

    async def begin(self, key: str) -> str:
        """Gives the cookie's value."""
        auditor = await self._authenticator.by_key(key, "audit")
        await self._audit.log_sign_in(auditor)
        return await self._signed(auditor.key_id, int(time.time()) + LIFETIME_SECONDS)

    async def resume(self, cookie: str) -> Session:
        """Raises Unauthorized unless the cookie is ours, is in date, and its key still stands."""
        if claim := _COOKIE.fullmatch(cookie):
            key_id, expires = claim["key_id"], int(claim["expires"])
            if expires > time.time() and hmac.compare_digest(cookie, await self._signed(key_id, expires)):
                form_token = hashlib.sha256(f"form:{cookie}".encode()).hexdigest()
                return Session(await self._authenticator.by_key_id(key_id, "audit"), form_token)
        raise Unauthorized("Sign in to go on.")

    async def _signed(self, key_id: str, expires: int) -> str:
        # Both halves are needed to sign: a copy of the database lacks the first, and whoever holds the Sarvam key,
        # which opens only one project, lacks the second.
        secret = self._sarvam_digest + (await self._keys.digest_by_id(key_id) or b"")
        claim = f"{key_id}.{expires}"
        return f"{claim}.{hmac.new(secret, claim.encode(), 'sha256').hexdigest()}"
