"""A project of a test's own, and a browser without the browser."""

import asyncio
import html
import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx

from app.protocol.items import Message, Text
from app.protocol.request import Options
from app.store.keys import digest_of
from app.store.records import StoredTurn, Thread, WholeThread
from app.store.store import open_store


class Project:
    def __init__(self, gateway):
        self.gateway = gateway
        self.name = uuid.uuid4().hex
        self.client = gateway.client(gateway.new_key(self.name))

    def key(self, role="audit"):
        key = self.gateway.new_key(self.name)
        self.gateway.database.sql("UPDATE keys SET role = :role WHERE digest = :key", role=role, key=digest_of(key))
        return key

    def store(self, *threads, user=None):
        """Stores a chain for each list of texts, far quicker than calls would. Gives the ids of the turns."""
        now, batch = int(time.time()), []
        for texts in threads:
            ids = [f"resp_{now * 1000 + number:011x}0000{uuid.uuid4().hex[15:]}" for number in range(len(texts))]
            turns = [
                StoredTurn(self.name, ids[0], turn_id, parent, "completed", now, Options("m", user=user), [said])
                for turn_id, parent, text in zip(ids, [None, *ids], texts, strict=False)
                for said in [Message("user", [Text(text)])]
            ]
            batch.append(WholeThread(Thread(self.name, ids[0], now, now), turns))

        async def write():
            async with open_store(self.gateway.database.url) as store:
                await store.audit.import_batch(batch, [], "test")
                await store.audit.catch_up()

        with ThreadPoolExecutor(1) as thread:  # Playwright has a loop running in this one
            thread.submit(asyncio.run, write()).result()
        return [turn.id for whole in batch for turn in whole.turns]


class Reader(httpx.Client):
    def __init__(self, gateway, **options):
        super().__init__(base_url=gateway.origin, timeout=30, verify=False, **options)

    def sign_in(self, key, **options):
        return self.post("/console/sign-in", data={"key": key}, **options)

    def read(self, path="", **query):
        reply = self.get(f"/console{path}", params=query)
        assert reply.status_code == 200, words_of(reply)
        return words_of(reply)

    def form(self, path="", **query):
        """The hidden fields of a page's forms."""
        page = self.get(f"/console{path}", params=query).text
        return dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', page))

    def follow(self, reply, pattern):
        """Opens the first link whose tag and words match."""
        tag = next(tag for tag in re.findall(r"<a .*?</a>", reply.text, re.DOTALL) if re.search(pattern, tag))
        return self.get(html.unescape(re.search(r'href="(.*?)"', tag)[1]))


def words_of(reply):
    """What a person would read on the page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.text)).split())
