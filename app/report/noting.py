"""Takes from each request what the report needs."""

import re

from app.errors import ApiError, UpstreamError
from app.protocol.adjustments import Adjustments
from app.protocol.usage import Caller
from app.store.keys import KeyActivity

ANOTHER_NUMBER = "another-number"

_INDEX = re.compile(r"\[\d+\]")
_PATH_PARAMETER = re.compile(r"/\{.*?\}")
# These say nothing of whether an app has moved well.
_ORDINARY = frozenset({"response_not_found", "conversation_not_found", "item_not_found"})


def note_request(
    activity: KeyActivity, caller: Caller, route: str, model: object, adjustments: Adjustments, error: ApiError | None
) -> None:
    """`model` is as the client sent it."""
    activity.note(caller, "call")
    model = model if isinstance(model, str) else ""
    if error and error.status < 500 and error.code not in _ORDINARY:
        if error.code != "model_not_found":
            activity.note(caller, "refused", _INDEX.sub("", error.param or _PATH_PARAMETER.sub("", route)), error.code)
        elif model:  # to look a model up is not to call it
            activity.note(caller, "refused", model, error.code)
    elif isinstance(error, UpstreamError):
        activity.note(caller, "failed", model or route, error.code)
    elif adjusted := str(adjustments):
        for name, _, change in {note.partition("=") for note in _INDEX.sub("", adjusted).split(", ")}:
            if name == "model":
                activity.note(caller, "stand_in", model, change)
            else:
                activity.note(caller, "adjusted", name, ANOTHER_NUMBER if change.isdecimal() else change)
