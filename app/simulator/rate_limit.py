"""Sarvam's limit on requests a minute, which is a token bucket."""

import time
from dataclasses import dataclass, field

from app.simulator.errors import Refusal


@dataclass
class RateLimit:
    per_minute: float
    burst: float
    _tokens: float = float("inf")
    _filled_at: float = field(default_factory=time.monotonic)

    def take(self) -> None:
        """Refuses with no Retry-After, since Sarvam promises none for this limit."""
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._filled_at) * self.per_minute / 60, self.burst)
        self._filled_at = now
        if self._tokens < 1:
            raise Refusal("Rate limit exceeded.", 429)
        self._tokens -= 1
