"""Finds who a key belongs to, and whether its role allows what is asked."""

import contextlib
import hmac
from collections.abc import Mapping
from typing import Literal

from cachetools import TTLCache

from app.errors import Forbidden, Unauthorized
from app.observing import note_caller
from app.protocol.usage import Caller, Role
from app.store.keys import KeyEntry, Keys, digest_of

Permission = Literal["call", "audit", "metrics"]

TRUSTED_SECONDS = 3  # how long a revoked key may still make calls on a worker

_ROLES: dict[Permission, tuple[Role, ...]] = {
    "call": ("api", "admin", "sarvam"),
    "audit": ("viewer", "audit", "admin", "sarvam"),
    "metrics": ("metrics", "admin", "sarvam"),
}
_REFUSALS: dict[Permission, str] = {
    "call": "A key with the role `{role}` cannot make calls. Use one with the role `api`.",
    "audit": "A key with the role `{role}` cannot audit. Use one with the role `viewer`, `audit` or `admin`.",
    "metrics": "A key with the role `{role}` cannot read metrics. Use one with the role `metrics` or `admin`.",
}
_KEY_HEADERS = ("x-fireworks-api-key", "x-api-key")
_SARVAM_KEY_HOLDER = Caller(project="default", key_id="sarvam", role="sarvam")


class Authenticator:
    def __init__(self, keys: Keys, sarvam_key: str) -> None:
        self._keys = keys
        self._sarvam_digest = digest_of(sarvam_key)
        self._recent: TTLCache[bytes, Caller] = TTLCache(10_000, TRUSTED_SECONDS)

    async def by_headers(self, headers: Mapping[str, str], permission: Permission) -> Caller:
        """Any header that holds a valid key will do: Claude Code may send its own login beside ours."""
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        sent = (bearer if scheme.lower() == "bearer" else "", *(headers.get(name, "") for name in _KEY_HEADERS))
        if not (keys := list(filter(None, map(str.strip, sent)))):
            raise _unauthorized("No API key was sent. Send one as `Authorization: Bearer KEY`.")
        for key in keys[:-1]:
            with contextlib.suppress(Unauthorized):
                return await self.by_key(key, permission)
        return await self.by_key(keys[-1], permission)

    async def by_key(self, key: str, permission: Permission) -> Caller:
        digest = digest_of(key)
        if hmac.compare_digest(digest, self._sarvam_digest):
            return self._permitted(_SARVAM_KEY_HOLDER, permission)
        if permission != "call" or (caller := self._recent.get(digest)) is None:
            caller = self._recent[digest] = self._holder_of(await self._keys.by_digest(digest), permission)
        return self._permitted(caller, permission)

    async def by_key_id(self, key_id: str, permission: Permission) -> Caller:
        """For a session that was opened with that key. Raises Unauthorized once the key is revoked."""
        if key_id == _SARVAM_KEY_HOLDER.key_id:
            return _SARVAM_KEY_HOLDER
        return self._permitted(self._holder_of(await self._keys.by_id(key_id), permission), permission)

    def _holder_of(self, key: KeyEntry | None, permission: Permission) -> Caller:
        if key is None:
            raise _unauthorized("The API key you provided is invalid.")
        if key.state != "active":
            self._note_refused(key.caller, permission, f"key_{key.state}")
            raise _unauthorized(f"The API key you provided is invalid: it is {key.state}.")
        return key.caller

    def _permitted(self, caller: Caller, permission: Permission) -> Caller:
        if caller.role not in _ROLES[permission]:
            self._note_refused(caller, permission, Forbidden.code)
            raise Forbidden(_REFUSALS[permission].format(role=caller.role))
        if permission != "call":  # a call is noted when it ends, with what it met
            self._keys.activity.note(caller, "audit")
        return caller

    def _note_refused(self, caller: Caller, permission: Permission, reason: str) -> None:
        note_caller(caller.project, caller.key_id)
        if permission == "call":
            self._keys.activity.note(caller, "refused", "Authorization", reason)


def _unauthorized(message: str) -> Unauthorized:
    return Unauthorized(message, headers={"www-authenticate": "Bearer"})
