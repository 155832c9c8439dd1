"""Gives the demo's migration report and budgets something to show: made-up apps that were written for Fireworks."""

from app.errors import ApiError
from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.usage import Caller
from app.report.noting import note_request
from app.services import Services, open_services
from app.settings import Settings
from app.store.keys import new_key

CONFIG = """
[projects.bookshop]
budget_inr = { day = 0.015, month = 0.3 }

[projects.tutor]
budget_inr = { month = 0.1 }
"""

_FIREWORKS = "accounts/fireworks/models/"
_APPS: dict[tuple[str, str], list[Json]] = {
    ("bookshop", "Review summariser"): [
        *[{"model": f"{_FIREWORKS}llama-v3p1-8b-instruct", "bad_words": ["spoiler"]}] * 5,
        *[{"model": f"{_FIREWORKS}llama-guard-3-8b"}] * 2,
    ],
    ("tutor", "Quiz writer"): [{"model": f"{_FIREWORKS}mixtral-8x7b-instruct", "max_tokens": 200}] * 3,
    ("tutor", "Homework helper"): [{"model": f"{_FIREWORKS}glm-5p3"}] * 4,
}


async def seed_report() -> None:
    async with open_services(Settings.load().model_copy(update={"config": None}), serving=True) as services:
        for (project, label), requests in _APPS.items():
            key_id = await services.store.keys.add(new_key(), project, "api", label=label)
            for fields in requests:
                await _chat(services, Caller(project, key_id, "api"), fields)


async def _chat(services: Services, caller: Caller, fields: Json) -> None:
    body = {"messages": [{"role": "user", "content": "Say something about books."}], **fields}
    adjustments, refusal = Adjustments(), None
    try:
        await (await services.chat.prepare(caller, body, None, adjustments)).run(None)
    except ApiError as error:
        refusal = error
    note_request(services.store.keys.activity, caller, "/chat/completions", body["model"], adjustments, refusal)
