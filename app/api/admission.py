"""Turns calls away quickly when a worker is full, or a key is over its rate."""

import math
import time

from app.errors import Overloaded, RateLimited


class Admission:
    """`with admission.of(key_id):` holds one of the worker's places."""

    def __init__(self, max_calls: int, requests_per_minute: int | None) -> None:
        self._free_places = max_calls
        self._interval = 60 / requests_per_minute if requests_per_minute else None
        self._paid_until: dict[str, float] = {}

    def of(self, key_id: str) -> Admission:
        if self._interval:
            # Each request books its interval, and a key may book up to a minute ahead: a token bucket, in one number.
            now = time.monotonic()
            paid_until = max(self._paid_until.get(key_id, now), now) + self._interval
            if (wait := paid_until - now - 60) > 1e-6:
                problem = "This key is over its limit of requests a minute (SMRITI_REQUESTS_PER_MINUTE)."
                raise RateLimited(problem, headers={"retry-after": str(math.ceil(wait))})
            self._paid_until[key_id] = paid_until
        return self

    def __enter__(self) -> None:
        if self._free_places == 0:
            raise Overloaded
        self._free_places -= 1

    def __exit__(self, *exception: object) -> None:
        self._free_places += 1
