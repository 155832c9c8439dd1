"""Budgets, rate limits and the pace of calls to an upstream."""

import asyncio

import openai
import pytest

from app.simulator import Fault, Reply, ToolCall
from app.upstream.pacing import MAX_WAITING_PER_PROJECT, FairQueue
from tests.routing.apps import CHAT, App, run_apps, share_sarvams_lowest_plan
from tests.support.talk import say

A_RUPEE_A_TOKEN = "models.gemma4.price = { input = 0, cached = 0, output = 1e6 }\n"
ONE_TOKEN = {"prompt_tokens": 1, "completion_tokens": 1}


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_on_two_replicas_a_looping_app_overshoots_by_its_open_calls_at_most(own_gateway, sarvam):
    config = A_RUPEE_A_TOKEN + "projects.looping.budget_inr.day = 10\nprojects.calm.budget_inr.month = 1000"
    first = own_gateway(config=config)
    replicas = [first, own_gateway(config=config, database=first.database)]
    sarvam.default = Reply("Yes.", usage=ONE_TOKEN, delay=0.02)
    looping, calm = App("looping", callers=8), App("calm", callers=2, pause=0.05)
    run_apps(replicas, [looping, calm], seconds=1)
    first.stop()
    with first.start().http(first.new_key("looping")) as http:
        after_restart = http.post("/chat/completions", json=CHAT)
    print(f"\n{looping.statuses.count(200)} of 10 rupees; the other app's longest call took {max(calm.seconds):.2f} s")

    assert 10 <= looping.statuses.count(200) < 10 + looping.callers
    assert (set(looping.statuses), set(calm.statuses)) == ({200, 402}, {200})
    assert len(sarvam.calls) == looping.statuses.count(200) + len(calm.statuses)
    assert (after_restart.json()["error"]["code"], after_restart.headers["x-should-retry"]) == (
        "budget_exceeded",
        "false",
    )


def test_a_budget_stops_a_tool_loop_between_rounds(gateway, sarvam):
    sarvam.default = Reply(calls=[ToolCall("python", '{"code": "1"}')], usage={"input_tokens": 1e6})  # 126 rupees
    with gateway.client(gateway.new_key("thrifty")) as client, pytest.raises(openai.APIStatusError) as refusal:
        say(client, "count", tools=[{"type": "python"}])

    assert (refusal.value.status_code, len(sarvam.calls)) == (402, 2)


def test_a_projects_rate_counts_model_calls_on_every_replica(own_gateway, sarvam):
    first = own_gateway(config="projects.shop.requests_per_minute = 3")
    second = own_gateway(config="projects.shop.requests_per_minute = 3", database=first.database)
    key = first.new_key("shop")
    with first.http(key) as here, second.http(key) as there, second.http() as another:
        replies = [here.post("/chat/completions", json=CHAT | {"n": 2})]
        replies += [http.post("/chat/completions", json=CHAT) for http in (there, here, there, another)]

    assert [reply.status_code for reply in replies] == [200, 200, 429, 429, 200]
    assert 15 <= int(replies[2].headers["retry-after"]) <= 20
    assert len(sarvam.calls) == 4


@pytest.mark.parametrize("is_limit_set", [True, False], ids=["set", "learned"])
def test_modest_apps_see_no_429_beside_a_greedy_one(own_gateway, sarvam, is_limit_set):
    share_sarvams_lowest_plan(
        own_gateway, sarvam, is_limit_set=is_limit_set, speed=60, seconds=1.5 if is_limit_set else 3
    )


def test_a_final_429_says_when_to_come_back(own_gateway, sarvam):
    sarvam.script(Fault(429))
    with own_gateway(SMRITI_UPSTREAM_RETRIES=0).http() as http:
        reply = http.post("/chat/completions", json=CHAT)

    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")


async def test_projects_take_turns_and_each_has_a_bounded_line():
    class Unpaced(FairQueue):
        async def _take_slot(self):
            await asyncio.sleep(0)

    async def call(project):
        await queue.wait(project)
        order.append(project)

    queue, order = Unpaced(), []
    callers = ["greedy"] * (MAX_WAITING_PER_PROJECT + 1) + ["modest"] * 2
    endings = await asyncio.gather(*map(call, callers), return_exceptions=True)

    assert order[:4] == ["greedy", "modest", "greedy", "modest"]
    assert [type(ending) for ending in endings if ending] == [asyncio.QueueFull]
