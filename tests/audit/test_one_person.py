"""One person's data: lists, searches, exports and erasure all mean the same set of turns."""

import io
import json
import random
import uuid

import pytest

from app.audit.files import importing
from app.audit.results import Selection
from app.audit.service import Audit
from app.protocol.items import Message, Text
from app.protocol.request import Options
from app.protocol.usage import Caller
from app.simulator import Reply
from app.store.records import Filters, StoredTurn, Thread, WholeThread
from app.store.store import open_store
from tests.store.test_released import fixture_text, restore
from tests.support.talk import WEATHER, say

pytestmark = pytest.mark.on_both_databases

USERS = ("asha", "ravi", "asha ")
SEEDS = range(6)


class World:
    """Random threads in a project of their own, and the rules of ownership written as plainly as can be."""

    def __init__(self, seed):
        self.dice, self.caller = random.Random(seed), Caller(uuid.uuid4().hex, "key", "audit")
        self.turns, self.threads, self.erased = {}, {}, set()
        for _ in range(8):
            self._add_thread(self.dice.sample(USERS, self.dice.randint(1, 2)), self.dice.random() < 0.5)

    def _add_thread(self, users, is_conversation):
        dice, project = self.dice, self.caller.project
        ids = [f"resp_{dice.randrange(50):011x}0000{dice.getrandbits(68):017x}" for _ in range(dice.randint(1, 7))]
        thread = Thread(project, f"conv_{dice.getrandbits(68):032x}" if is_conversation else ids[0], 0, 0)
        if is_conversation:
            thread.head_id, thread.metadata = ids[-1], {"note": f"said-in-{thread.id}"}
        for number, turn_id in enumerate(ids):
            names = {name: dice.choice(users) for name in ("user", "safety_identifier") if dice.random() < 0.25}
            turn = StoredTurn(project, thread.id, turn_id, dice.choice(ids[:number] or [None]), "completed", number)
            turn.options, turn.input = Options("m", **names), [Message("user", [Text(f"hello said-in-{turn_id}")])]
            if is_conversation and dice.random() < 0.3:
                turn.status, turn.options = "added", None
            self.turns[turn_id] = turn
        self.threads[thread.id] = thread

    def in_thread(self, thread_id):
        return [turn for turn in self.turns.values() if turn.thread_id == thread_id]

    def named(self, turn):
        return {turn.options.user, turn.options.safety_identifier} - {None} if turn.options else set()

    def has_whole(self, user, thread_id):
        appearing = [names for turn in self.in_thread(thread_id) if (names := self.named(turn))]
        return thread_id.startswith("conv_") and appearing and all(user in names for names in appearing)

    def owns(self, user, turn):
        while not self.named(turn) and turn.parent_id:
            turn = self.turns[turn.parent_id]
        return user in self.named(turn) or self.has_whole(user, turn.thread_id)

    def data_of(self, user):
        """The ids of the user's turns, and of the conversations whose metadata is theirs."""
        turns = {turn.id for turn in self.turns.values() if self.owns(user, turn)}
        return (turns | {each for each in self.threads if self.has_whole(user, each)}) - self.erased

    def held_in(self, export):
        return {each for each in (*self.turns, *self.threads) if f"said-in-{each}".encode() in export}


def only_turns(ids):
    return {each for each in ids if each.startswith("resp_")}


async def exported(audit, world, form="jsonl", **filters):
    return b"".join([piece async for piece in audit.export(world.caller, form, Filters(**filters))])


async def check_reads(audit, world, user, is_indexed):
    theirs = world.data_of(user)
    lines = await exported(audit, world, user=user)
    assert world.held_in(lines) == theirs
    importing.check(io.BytesIO(lines), lambda _: None)
    assert world.held_in(await exported(audit, world, "markdown", user=user)) == theirs
    assert world.held_in(await exported(audit, world, "csv", user=user)) == only_turns(theirs)
    if is_indexed and user == user.strip():
        hits = await audit.search(world.caller, "hel*", Filters(user=user), limit=100)
        rows = await audit.threads(world.caller, Filters(user=user), limit=100)
        assert {hit.turn_id for hit in hits.entries} == only_turns(theirs)
        assert {row.id for row in rows.entries} == {world.turns[each].thread_id for each in only_turns(theirs)}


async def test_an_export_holds_exactly_a_users_data_and_erasure_removes_exactly_that(new_database, database_kind):
    sizes = []
    async with open_store(new_database(database_kind).url) as store:
        audit = Audit(store.audit, None)
        for seed in SEEDS:
            world, is_indexed = World(seed), seed % 3 > 0
            for count in (2, 4, 7):  # threads grow, and the index follows them, or never does
                batch = [WholeThread(thread, world.in_thread(thread.id)[:count]) for thread in world.threads.values()]
                await store.audit.import_batch(batch, [], "test")
                if is_indexed:
                    await store.audit.catch_up()
            for deleted in world.dice.sample(sorted(world.turns), 4):
                await audit.erase(world.caller, Selection(response=deleted), dry_run=False)
                world.erased.add(deleted)
            for user in world.dice.sample(USERS, 3):
                await check_reads(audit, world, user, is_indexed)
                theirs = world.data_of(user)
                for dry_run in (True, False):
                    told = await audit.erase(world.caller, Selection(user=user), dry_run=dry_run)
                    assert told.turns == len(only_turns(theirs))
                world.erased |= theirs
                assert world.held_in(await exported(audit, world)) == {*world.turns, *world.threads} - world.erased
                sizes.append(len(theirs))
    assert sum(sizes) > 5 * len(sizes)


async def test_what_the_last_release_stored_is_covered_before_it_is_indexed_again(new_database, database_kind):
    restore(database := new_database(database_kind), fixture_text(f"{database_kind}.sql"))
    admin, asha = Caller("shop", "key", "admin"), Filters(user="asha")
    async with open_store(database.url) as store:
        audit = Audit(store.audit, None)
        export = b"".join([piece async for piece in audit.export(admin, "csv", asha)])
        erased = await audit.erase(admin, Selection(user="ravi"), dry_run=False)
        assert (export.count(b'"asha"'), erased.turns, await store.audit.count_unindexed(1)) == (3, 1, 1)

        await store.audit.catch_up()
        assert len((await audit.search(admin, "कहां", asha)).entries) == 1  # it was stored as कहाँ
        assert (await audit.search(admin, "recorded", Filters())).entries == []


def test_a_persons_export_leaves_out_the_app_and_other_people(client, sarvam, auditor):
    sarvam.default = Reply("ok")
    opener = say(client, "the opener")
    ravi = say(client, "ravi's phone", opener, user="ravi")
    said = [{"role": "developer", "content": "app-rule"}, {"role": "user", "content": "asha's words"}]
    said.append({"type": "item_reference", "id": client.responses.input_items.list(ravi.id).data[0].id})
    asha = say(client, said, ravi, user="asha", instructions="app-prompt", tools=[WEATHER])
    say(client, "asha's address", asha)

    def held(**query):
        words = ("opener", "phone", "app-rule", "app-prompt", "Today's weather", "words", "address")
        text = auditor.export(user="asha", **query).decode()
        return [word for word in words if word in text]

    assert held(format="csv") == held(format="markdown") == ["words", "address"]
    assert held() == ["app-rule", "app-prompt", "Today's weather", "words", "address"]
    assert held(whole_threads="true")[:2] == ["opener", "phone"]
    assert held(until="2020-01-01") == []
    assert [turn.get("withheld") for turn in map(json.loads, auditor.export(user="asha").splitlines())] == [
        *(None, True, True, False, False, None)
    ]
    name = auditor.http.get("/export?user=आशा/..&format=csv").headers["content-disposition"]
    assert name.startswith('attachment; filename="smriti-user-____..-20')
    assert "smriti-user-%E0%A4%86%E0%A4%B6%E0%A4%BE_..-20" in name


def test_a_preview_says_what_goes_and_what_stays(client, auditor):
    shared = client.conversations.create(metadata={"room": "1"}).id
    own = client.conversations.create(metadata={"phone": "2"}).id
    for words, conversation, user in (("hers", shared, "asha"), ("his", shared, "ravi"), ("alone", own, "asha")):
        say(client, words, conversation=conversation, user=user)
    told = auditor.http.post("/erase", json={"user": "asha", "dry_run": True}).json()

    def brief(portion):
        return portion and (portion["title"], portion["turns"], portion["users"])

    assert (told["turns"], told["other_turns"], told["remaining_threads"]) == (2, 1, [shared])
    assert [
        (brief(row["covered"]), brief(row["other"]), row["metadata"], row["keeps_metadata"]) for row in told["preview"]
    ] == [
        (("hers", 1, ["asha"]), ("his", 1, ["ravi"]), None, True),
        (("alone", 1, ["asha"]), None, {"phone": "2"}, False),
    ]
    assert auditor.get("/user", user="asha")["data"] == told["preview"][::-1]
