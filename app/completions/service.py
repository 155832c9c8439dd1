"""Answers each prompt of a text completion with a chat completion."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from app.chat.completion import Completion, run_together
from app.chat.prefill import take_prefill
from app.chat.request import MAX_CHOICES
from app.chat.service import Chat
from app.completions.templates import turns_of
from app.protocol.adjustments import Adjustments
from app.protocol.chat import ChatEvent, ChoiceEnded, SendChat, Totals
from app.protocol.codec import Json, convert, invalid, present_fields, unsupported
from app.protocol.offload import offloaded
from app.protocol.usage import Caller, Usage

MAX_IMAGES = 100

_REFUSED = {
    "suffix": "Say in the prompt what must follow the answer.",
    "prompt_logprobs": "Sarvam gives logprobs only for the answer.",
    **dict.fromkeys(("tools", "functions", "messages"), "Use /chat/completions."),
}


class PromptFields(Struct):
    """All other fields are chat's."""

    prompt: str | Annotated[list[Any], Meta(min_length=1)]
    images: Annotated[list[str], Meta(max_length=MAX_IMAGES)] = []
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    best_of: int = 1


class TextCompletion:
    """Choices are numbered through all the prompts: the first prompt's, then the second's."""

    def __init__(self, completions: list[Completion]) -> None:
        self.first, self._completions = completions[0], completions
        self.choices = [choice for completion in completions for choice in completion.choices]
        self._ended: list[Totals] = []

    async def run(self, send: SendChat | None) -> Totals:
        await run_together([partial(self._run_prompt, place, send) for place in range(len(self._completions))])
        return self._totals()

    async def _run_prompt(self, place: int, send: SendChat | None) -> None:
        completion = self._completions[place]

        async def renumber(events: Sequence[ChatEvent]) -> None:
            assert send
            await send([self._renumbered(event, place * len(completion.choices)) for event in events])

        if send:
            await completion.run(renumber)
        else:
            self._ended.append(await completion.run(None))

    def _renumbered(self, event: ChatEvent, offset: int) -> ChatEvent:
        if isinstance(event, ChoiceEnded) and event.totals:
            self._ended.append(event.totals)
            event.totals = self._totals() if len(self._ended) == len(self._completions) else None
        return structs.replace(event, index=event.index + offset)

    def _totals(self) -> Totals:
        usage = sum((totals.usage for totals in self._ended), Usage())
        return Totals(usage, min(totals.seconds_to_first_token for totals in self._ended), self._ended[-1].seconds)


async def prepare(
    chat: Chat, caller: Caller, body: Json, session: str | None, adjustments: Adjustments
) -> TextCompletion:
    fields = present_fields(body, "")
    sent = convert(fields, PromptFields)
    prompts = _checked_prompts(sent, fields)
    if sent.best_of > sent.n:
        adjustments.field("best_of", "ignored")
    adjustments.lenient().field("prompt", "sent-as-chat")
    options = {name: value for name, value in fields.items() if name not in ("prompt", "images", "best_of", *_REFUSED)}
    if "thinking" not in options:  # the reply has no place for thinking, which would only spend `max_tokens`
        options.setdefault("reasoning_effort", "none")
    completions = []
    for prompt in prompts:
        messages = await offloaded(_as_messages, prompt, sent.images)
        prefill = take_prefill(messages, adjustments)
        body = options | {"messages": messages}
        completions.append(await chat.prepare(caller, body, session, adjustments, {"messages": "prompt"}))
        completions[-1].prefill = prefill
    return TextCompletion(completions)


def _checked_prompts(sent: PromptFields, fields: Json) -> list[str]:
    for name, way_out in _REFUSED.items():
        if fields.get(name):
            raise unsupported(name, "this field", way_out)
    prompts = [sent.prompt] if isinstance(sent.prompt, str) else sent.prompt
    if isinstance(prompts[0], int | list):
        raise unsupported("prompt", "a prompt of token ids", "Sarvam's models have other vocabularies, so send text.")
    if len(prompts) * sent.n > MAX_CHOICES:
        raise invalid("prompt", f"the number of prompts times `n` may be at most {MAX_CHOICES}")
    if not all(isinstance(prompt, str) and prompt for prompt in prompts):
        raise invalid("prompt", "expected text that is not empty")
    if sent.images and [prompt.count("<image>") for prompt in prompts] != [len(sent.images)]:
        raise invalid("images", "expected one prompt, with an `<image>` in it for each image")
    return prompts


def _as_messages(prompt: str, images: list[str]) -> list[Json]:
    unplaced, messages = iter(images), []
    for role, text in turns_of(prompt):
        first, *after_images = text.split("<image>") if images and role == "user" else [text]
        parts: list[Json] = [{"type": "text", "text": first}]
        for piece in after_images:
            parts += [{"type": "image_url", "image_url": {"url": next(unplaced)}}, {"type": "text", "text": piece}]
        messages.append({"role": role, "content": [part for part in parts if part.get("text") != ""]})
    if next(unplaced, None) is not None:
        raise invalid("images", "an `<image>` may stand only in a turn of the user's")
    return messages
