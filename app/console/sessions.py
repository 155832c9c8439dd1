"""Sessions are stored, so that every worker honours one, and signing out ends it on all of them."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

from app.audit.scope import is_read_only
from app.errors import Unauthorized
from app.protocol.usage import Caller
from app.services import Services
from app.store.keys import digest_of

COOKIE = "smriti_session"
LIFETIME_SECONDS = 8 * 3600


@dataclass(frozen=True, slots=True)
class Session:
    auditor: Caller
    form_token: str
    """Proves that a form came from a page of this session."""

    @property
    def is_read_only(self) -> bool:
        return is_read_only(self.auditor)

    def sent(self, form: dict[str, str]) -> bool:
        return hmac.compare_digest(form.get("token", "").encode(), self.form_token.encode())


class Sessions:
    def __init__(self, services: Services) -> None:
        self._audit, self._authenticator, self._store = services.audit, services.authenticator, services.store.audit
        self._sarvam_digest = digest_of(services.settings.require_sarvam_key())

    async def begin(self, key: str) -> str:
        """Gives the cookie's value."""
        auditor = await self._authenticator.by_key(key, "audit")
        await self._audit.log_sign_in(auditor)
        cookie = secrets.token_hex(32)
        await self._store.begin_session(self._digest(cookie), auditor.key_id, LIFETIME_SECONDS)
        return cookie

    async def resume(self, cookie: str) -> Session:
        """Raises Unauthorized unless the session is open and its key still stands."""
        if not (key_id := cookie and await self._store.key_id_of_session(self._digest(cookie))):
            raise Unauthorized("Sign in to go on.")
        form_token = hashlib.sha256(f"form:{cookie}".encode()).hexdigest()
        return Session(await self._authenticator.by_key_id(key_id, "audit"), form_token)

    async def end(self, cookie: str) -> None:
        await self._store.end_session(self._digest(cookie))

    def _digest(self, cookie: str) -> bytes:
        """Keyed, so that changing the Sarvam key ends every session, those that it opened among them."""
        return hmac.digest(self._sarvam_digest, cookie.encode(), "sha256")
