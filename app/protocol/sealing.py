"""Text that a client carries for the gateway, and can neither read nor change."""

import base64
import os
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

Kind = Literal["reasoning", "summary"]

_PREFIX = "smriti1."
_NONCE_BYTES = 12


class Seal:
    """What it seals opens only for the same project and kind, on any gateway that has the same `secret`."""

    def __init__(self, secret: bytes, project: str) -> None:
        self._cipher, self._project = AESGCMSIV(secret), project  # SIV stays safe however many random nonces are drawn

    def close(self, kind: Kind, text: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, text.encode(), self._label(kind))
        return _PREFIX + base64.urlsafe_b64encode(nonce + sealed).decode()

    def open(self, kind: Kind, sealed: str) -> str | None:
        """None if it was changed, or sealed by or for someone else."""
        try:
            data = base64.urlsafe_b64decode(sealed.removeprefix(_PREFIX))
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], self._label(kind)).decode()
        except InvalidTag, ValueError:
            return None

    def _label(self, kind: Kind) -> bytes:
        return f"{kind} of {self._project}".encode()
