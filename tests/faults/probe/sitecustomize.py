"""Python loads this into each gateway under test. On SIGUSR2 the process writes down what it still holds.

It also sets the process's clock ahead if asked to, and makes retention run often.
"""

import asyncio
import gc
import json
import os
import signal
import time
from pathlib import Path

from app.store import maintenance

PER_CALL = {"app.api.exchange.Exchange", "app.responses.generation.Generation", "app.upstream.call.Call"}


def report(*_):
    gc.collect()
    kinds = [f"{kind.__module__}.{kind.__name__}" for kind in map(type, gc.get_objects())]
    held = {"tasks": len(asyncio.all_tasks()), "objects of calls": sum(kind in PER_CALL for kind in kinds)}
    draft = Path(f"{os.getpid()}.draft")
    draft.write_text(json.dumps(held))
    draft.rename(draft.with_suffix(".held"))


signal.signal(signal.SIGUSR2, report)
maintenance.RETENTION_SECONDS = 0.3
if ahead := int(os.environ.get("CLOCK_AHEAD_SECONDS", "0")):
    time.time = lambda real=time.time: real() + ahead
    time.time_ns = lambda real=time.time_ns: real() + ahead * 10**9
