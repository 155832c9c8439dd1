"""What is stored for a project that records its chat calls."""

import contextlib
import itertools

import openai
import pytest

from app.simulator import Reply
from tests.support.talk import DEEPSEEK
from tests.support.waiting import eventually


@pytest.mark.on_both_databases
def test_a_recorded_call_keeps_what_was_said_and_how_it_ended(own_gateway, sarvam):
    gateway = own_gateway(config="projects.default.record_chat = true")
    question = [{"role": "user", "content": "a\0b"}]
    endings = [
        ("completed", Reply("one")),
        ("incomplete", Reply("one two")),
        ("failed", Reply("one two", fail_after=1)),
        ("cancelled", Reply("one two", pace=0.5)),
    ]
    with gateway.client() as client, gateway.http() as http:

        def stored(reply_id):
            return http.get(f"{gateway.origin}/audit/threads/{reply_id}").json().get("turns")

        for status, answer in endings:
            sarvam.script(answer)
            chunks = client.chat.completions.create(model=DEEPSEEK, messages=question, max_tokens=2, stream=True)
            with chunks, contextlib.suppress(openai.APIError):
                reply_id = next(chunks).id
                list(itertools.islice(chunks, 1 if status == "cancelled" else None))
            [turn] = eventually(lambda reply_id=reply_id: stored(reply_id))
            asked, answered = (item["parts"][0]["text"] for item in turn["input"] + turn["output"])

            assert (turn["status"], asked, answered[:3]) == (status, "a\0b", "one")
