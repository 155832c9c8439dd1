"""Prefill: the client writes the start of the answer. Sarvam has no such mode, so the model is asked to begin so."""

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json

_INSTRUCTION = "Begin your reply with exactly this text, and carry on from it:\n"


def take_prefill(messages: list[Json], adjustments: Adjustments) -> str:
    """Turns a last message of the assistant's into that request, and gives its text. Contents are lists of parts."""
    if not messages or messages[-1]["role"] != "assistant" or messages[-1].get("tool_calls"):
        return ""
    if not (prefill := "".join(part["text"] for part in messages.pop()["content"])).strip():
        return ""
    adjustments.history("prefill-sent-as-instruction")
    if not messages or messages[-1]["role"] != "user":
        messages.append({"role": "user", "content": []})
    messages[-1]["content"].append({"type": "text", "text": _INSTRUCTION + prefill})
    return prefill


def without_prefill_request(text: str) -> str:
    """The user's text as the client will send it next time."""
    return text.partition(_INSTRUCTION)[0]


class PrefillRemover:
    """Takes the prefill off the start of an answer, since the client has it already. Any other start is left whole."""

    def __init__(self, prefill: str) -> None:
        self._prefill = prefill.lstrip()
        self._held: str | None = ""

    def feed(self, text: str) -> str:
        if self._held is None:
            return text
        self._held += text
        return "" if self._prefill.startswith(self._held.lstrip()) else self.release()

    def release(self) -> str:
        held, self._held, words = self._held or "", None, self._prefill.rstrip()
        if not held.lstrip().startswith(words):
            return held
        return held.lstrip().removeprefix(words).removeprefix(self._prefill[len(words) :])
