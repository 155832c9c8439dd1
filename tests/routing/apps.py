"""Apps that call a gateway side by side, each for a bounded time."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from app.simulator import Reply
from app.simulator.rate_limit import RateLimit
from tests.support.talk import HI

CHAT = {"model": "gemma4", "messages": HI}


@dataclass
class App:
    project: str
    callers: int = 1
    pause: float = 0
    statuses: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def call_until(self, end, http):
        with http:
            while (began := time.monotonic()) < end:
                self.statuses.append(status := http.post("/chat/completions", json=CHAT, timeout=90).status_code)
                self.seconds.append(time.monotonic() - began)
                time.sleep(min(self.pause or (0 if status == 200 else 0.05), max(end - time.monotonic(), 0)))


def run_apps(gateways, apps, seconds):
    """Each app's callers are spread over the gateways."""
    callers = []
    for app in apps:
        key = gateways[0].new_key(app.project)
        callers += [(app, gateways[place % len(gateways)].http(key)) for place in range(app.callers)]
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(len(callers)) as pool:
        for running in [pool.submit(app.call_until, end, http) for app, http in callers]:
            running.result()


def share_sarvams_lowest_plan(own_gateway, sarvam, *, is_limit_set, speed, seconds):
    """One greedy app and three modest ones on 50 calls a minute, with the clock `speed` times as fast."""
    gateway = own_gateway(config=f"upstreams.sarvam.requests_per_minute = {50 * speed}" if is_limit_set else None)
    sarvam.rate_limit, sarvam.default = RateLimit(50 * speed, burst=10), Reply("Yes.", delay=1 / speed)
    greedy, modest = App("greedy", callers=12), [App(f"modest{number}", pause=12 / speed) for number in range(3)]
    began = time.monotonic()
    run_apps([gateway], [greedy, *modest], seconds)
    answered = sum(call.status == 200 for call in sarvam.calls)
    share_used = answered / (10 + (time.monotonic() - began) * 50 * speed / 60)
    longest = max(max(app.seconds) for app in modest) * speed
    print(f"\n{len(sarvam.calls)} tries, {answered} answered, {share_used:.0%} of the limit used.", end=" ")
    print(f"A modest app waited at most {longest:.1f} s. The greedy one got {greedy.statuses.count(429)} refusals.")

    assert {status for app in modest for status in app.statuses} == {200}
    assert len(sarvam.calls) <= 1.2 * answered
    return share_used, longest
