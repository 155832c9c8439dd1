"""Fills a database with a year of conversations, for the audit's benchmark."""

import gc
import itertools
import random
import time

from app.protocol.items import Message, Text
from app.protocol.request import Options
from app.protocol.response import Outcome
from app.protocol.usage import Usage
from app.store.audit import importing
from app.store.db.connect import open_database
from app.store.keys import digest_of
from app.store.maintenance import Backlog
from app.store.records import StoredCall, StoredTurn, Thread, WholeThread
from app.store.store import Store

DAY = 86_400
LONG_THREAD_TURNS = 1000
LONG_THREAD_USER = "talkative"
THREADS_A_BATCH = 1000
PROJECTS = ("shop", "shop", "shop", "support", "internal")
MODELS = ("glm5.3", "glm5.3-flash", "gemma4")

_dice = random.Random(0)
_SYLLABLES = [consonant + vowel for consonant in "कखगचजतदनपबमरलवस" for vowel in ("", "ा", "ि", "ु", "े")]
# Half Hindi and half Latin, with frequencies that follow Zipf's law.
WORDS = [
    "".join(_dice.choices(_SYLLABLES if n % 2 else "abcdefghijklmnop", k=3 if n % 2 else 6)) for n in range(20_000)
]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank, _ in enumerate(WORDS, 1)))
_SENTENCES = [" ".join(_dice.choices(WORDS, cum_weights=_WEIGHTS, k=20)) for _ in range(20_000)]


def _thread(number: int, at: int, length: int, user: str) -> WholeThread:
    ids = [f"resp_{(at + n) * 1000:011x}0000{_dice.getrandbits(68):017x}" for n in range(length)]
    project, model, usage = PROJECTS[number % len(PROJECTS)], _dice.choice(MODELS), Usage(300, 100, 60)
    options = Options(model, user=user, metadata={"channel": _dice.choice(["web", "app"])})
    turns = []
    for n, turn_id in enumerate(ids):
        turn = StoredTurn(project, ids[0], turn_id, ids[n - 1] if n else None, "completed", at + n, options)
        turn.input = [Message("user", [Text(f"order{number} {_dice.choice(_SENTENCES)}")], id=f"msg_{n}a")]
        turn.output = [Message("assistant", [Text(_dice.choice(_SENTENCES))], id=f"msg_{n}b")]
        turn.outcome = Outcome(usage, at + n)
        record = ("responses", model, at + n, 1.0, 200, None, "{}", "", bytes(32), usage, 0.05, 0, 0, False)
        turn.calls = [StoredCall(*record, number=0, key_id="bench")]
        turns.append(turn)
    return WholeThread(Thread(project, ids[0], at, at + length), turns)


def admin_key(responses: int) -> str:
    """It also marks a database as filled with that many."""
    return f"the-benchmarks-key-to-{responses}"


async def fill(url: str, responses: int) -> None:
    """Threads of five turns, and a long one. A database that an earlier run filled with as many is used as it is."""
    async with open_database(url) as database:
        store = Store(database)
        if await store.keys.by_digest(digest_of(admin_key(responses))):
            return
        if await store.audit.projects():
            raise SystemExit("This database holds other data. The benchmark deletes turns, so name an empty one.")
        count, start = (responses - LONG_THREAD_TURNS) // 5, int(time.time()) - 365 * DAY
        threads = itertools.chain(
            (_thread(n, start + n * 364 * DAY // count, 5, f"customer{n % 5000}") for n in range(count)),
            [_thread(count, start + 180 * DAY, LONG_THREAD_TURNS, LONG_THREAD_USER)],
        )
        gc.disable()  # it would walk each batch many times, and find nothing
        while batch := list(itertools.islice(threads, THREADS_A_BATCH)):
            await database.write(importing.add, batch, [])
            while await Backlog(database).index_some(limit=5000):
                pass
        gc.enable()
        if not url.startswith("sqlite"):  # as autovacuum would have, long ago
            await database.read(lambda connection: connection.exec_driver_sql("VACUUM ANALYZE").close())
        await store.keys.add(admin_key(responses), PROJECTS[0], "admin")
