"""A session is a signed cookie, so signing in works on a full disk. Only its end is stored, for every worker."""

import hashlib
import hmac
import re
import secrets
import time
from dataclasses import dataclass

from app.audit.scope import is_read_only
from app.errors import Unauthorized
from app.protocol.usage import Caller
from app.services import Services
from app.store.keys import digest_of

COOKIE = "smriti_session"
LIFETIME_SECONDS = 8 * 3600

_COOKIE = re.compile(r"(?P<claim>(?P<id>\w+)\.(?P<key_id>\w+)\.(?P<expires_at>\d+))\.\w+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Session:
    id: str
    expires_at: int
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
        self._audit, self._authenticator, self._store = services.audit, services.authenticator, services.store
        self._sarvam_digest = digest_of(services.settings.require_sarvam_key())

    async def begin(self, key: str) -> str:
        """Gives the cookie's value."""
        auditor = await self._authenticator.by_key(key, "audit")
        await self._audit.log_sign_in(auditor)
        return await self._signed(f"{secrets.token_hex(16)}.{auditor.key_id}.{int(time.time()) + LIFETIME_SECONDS}")

    async def resume(self, cookie: str) -> Session:
        """Raises Unauthorized unless the session is open and its key still stands."""
        parts = _COOKIE.fullmatch(cookie)
        if (
            not parts
            or not hmac.compare_digest(cookie, await self._signed(parts["claim"]))
            or int(parts["expires_at"]) <= time.time()
            or await self._store.audit.has_session_ended(parts["id"])
        ):
            raise Unauthorized("Sign in to go on.")
        auditor = await self._authenticator.by_key_id(parts["key_id"], "audit")
        form_token = hashlib.sha256(f"form:{cookie}".encode()).hexdigest()
        return Session(parts["id"], int(parts["expires_at"]), auditor, form_token)

    async def end(self, session: Session) -> None:
        await self._store.audit.end_session(session.id, session.expires_at)

    async def _signed(self, claim: str) -> str:
        """Neither the Sarvam key nor a copy of the database can sign alone, and a new Sarvam key ends every session."""
        secret = self._sarvam_digest + await self._store.keys.secret("sessions")
        return f"{claim}.{hmac.digest(secret, claim.encode(), 'sha256').hex()}"
