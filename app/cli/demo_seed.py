"""Gives the demo's console something to show: a few made-up conversations, run through the real gateway code."""

import base64
from dataclasses import dataclass
from importlib import resources

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json
from app.protocol.request import read_request
from app.protocol.usage import Caller
from app.responses.service import Responses
from app.services import open_services
from app.settings import Settings
from app.simulator import Reply, Simulator, ToolCall
from app.store.keys import new_key

_TRACK_ORDER = {
    "type": "function",
    "name": "track_order",
    "description": "Where an order is now",
    "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
}


@dataclass(frozen=True)
class _App:
    """A client of the gateway, with a script for the simulator's side."""

    responses: Responses
    simulator: Simulator
    caller: Caller
    defaults: Json

    async def say(self, words: str | list[Json], reply: Reply, after: str | None = None, **fields: object) -> str:
        """Gives the response's id."""
        self.simulator.script(reply)
        body = self.defaults | {"input": words, "previous_response_id": after, **fields}
        adjustments = Adjustments()
        generation = await self.responses.prepare(self.caller, read_request(body, adjustments), adjustments)
        return (await generation.run(_discard)).id


async def seed(simulator: Simulator) -> None:
    """Fills projects of its own, so that `default`, which the demo's key calls as, starts empty."""
    # Without the operator's overrides and limits, which could refuse the script or cut it short.
    settings = Settings.load().model_copy(update={"default_max_output_tokens": None, "config": None})
    async with open_services(settings, serving=True) as services:
        catalog = services.catalog

        async def app(project: str, model: str, instructions: str) -> _App:
            caller = Caller(project, await services.store.keys.add(new_key(), project, "api", label="Chat"), "api")
            defaults = {"model": model, "instructions": instructions, "metadata": {"source": "simulated"}}
            return _App(services.responses, simulator, caller, defaults)

        sighted = next(model.id for model in catalog.models.values() if "image" in model.media)
        shop = await app("bookshop", sighted, "You help a made-up bookshop's customers, in their own language.")
        tutor = await app("tutor", catalog.fallback_suggestion, "You are a patient tutor. Keep it short.")
        await _fail_midway(tutor)
        await _erase_a_turn(shop)
        await _read_a_receipt(shop)
        await _compare_in_a_table(tutor)
        await _branch_in_tamil(tutor)
        await _track_an_order_in_hindi(shop)


async def _fail_midway(tutor: _App) -> None:
    answer = (
        "Land heats faster than the sea, so in summer the air above it rises and moist air flows in from the ocean."
    )
    await tutor.say("Why does the monsoon come in June?", Reply(answer, fail_after=6), stream=True, user="student-2")


async def _erase_a_turn(shop: _App) -> None:
    user = "customer-3"
    asked = await shop.say("Can I change my delivery address?", Reply("Yes. What is the new address?"), user=user)
    told = await shop.say("1 Example Street.", Reply("I have changed it to 1 Example Street."), asked, user=user)
    await shop.say("Will that delay the parcel?", Reply("No, it still arrives on Friday."), told, user=user)
    await shop.responses.delete(shop.caller, told)


async def _read_a_receipt(shop: _App) -> None:
    picture = base64.b64encode(resources.files(__package__).joinpath("demo_receipt.png").read_bytes()).decode()
    parts = [
        {"type": "input_text", "text": "Was I charged twice for the atlas?"},
        {"type": "input_image", "image_url": f"data:image/png;base64,{picture}"},
    ]
    reply = Reply(
        "Yes. The atlas is on the receipt twice, at ₹450 each. If you got one copy, you are owed ₹450.",
        reasoning="The receipt has two lines for the atlas, and the total of ₹1,199 includes both.",
    )
    await shop.say([{"role": "user", "content": parts}], reply, user="customer-2")


async def _compare_in_a_table(tutor: _App) -> None:
    answer = (
        "A **set** finds a member at once, where a list looks at each in turn.\n\n"
        "| Container | `x in c` | Keeps order |\n|---|---:|---|\n| `list` | O(n) | Yes |\n| `set` | O(1) | No |\n\n"
        "```python\nseen = set(names)\nprint('Asha' in seen)\n```"
    )
    await tutor.say("When should I use a set and not a list?", Reply(answer), user="student-2")


async def _branch_in_tamil(tutor: _App) -> None:
    user = "student-1"
    opening = Reply("திருக்குறளில் 133 அதிகாரங்களும் 1,330 குறள்களும் உள்ளன.", reasoning="133 chapters of ten couplets each.")
    asked = await tutor.say("திருக்குறளில் எத்தனை குறள்கள் உள்ளன?", opening, user=user)
    await tutor.say("அதை எழுதியவர் யார்?", Reply("திருக்குறளை எழுதியவர் திருவள்ளுவர்."), asked, user=user)
    couplet = Reply("அகர முதல எழுத்தெல்லாம் ஆதி\nபகவன் முதற்றே உலகு.")
    await tutor.say("முதல் குறளைச் சொல்லுங்கள்.", couplet, asked, user=user)


async def _track_an_order_in_hindi(shop: _App) -> None:
    fields = {"user": "customer-1", "tools": [_TRACK_ORDER], "reasoning": {"effort": "medium"}}
    lookup = Reply(
        reasoning="The customer asks where order 4821 is. I should look it up before I answer.",
        calls=[ToolCall("track_order", '{"order": "4821"}', "call_1")],
    )
    asked = await shop.say("मेरी किताब अभी तक नहीं आई। ऑर्डर 4821 कहाँ है?", lookup, None, **fields)
    found = {"type": "function_call_output", "call_id": "call_1", "output": '{"city": "Pune", "arrives": "tomorrow"}'}
    answer = Reply("आपकी किताब पुणे पहुँच चुकी है और कल तक आपको मिल जाएगी। देरी के लिए हमें खेद है।")
    answered = await shop.say([found], answer, asked, **fields)
    await shop.say("धन्यवाद!", Reply("आपका स्वागत है। पढ़ने का आनंद लीजिए!"), answered, **fields)


async def _discard(events: object) -> None:
    pass
