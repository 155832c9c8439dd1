"""For each thing that calls met, a sentence on what happened and one on how to end it."""

import contextlib

from app.errors import NotFound
from app.protocol.codec import encode
from app.report.noting import ANOTHER_NUMBER
from app.store.keys import OTHER, Activity
from app.upstream.catalog import Catalog

_OTHER_MODEL = "Use a model that reads it, or leave it out."
_REPAIRS = {
    "oldest-turns-dropped": "Use compaction, which keeps a summary of them, or a model with a larger window.",
    "compacted": "Nothing is wrong: a summary took the place of older turns.",
    "compaction-failed": "The whole history was sent instead. Try a lower `reasoning.effort`, or another model.",
    "unanswered-call": "Send a result for every tool call.",
    "orphan-output": "Trim the history at a user's message, so that no result loses its call.",
    "system-messages-moved": "Put system messages first.",
    "image-omitted": _OTHER_MODEL,
    "audio-omitted": _OTHER_MODEL,
    "video-omitted": _OTHER_MODEL,
    "billing-line-dropped": "Nothing is lost. CLAUDE_CODE_ATTRIBUTION_HEADER=0 stops Claude Code from sending it.",
}
_NEAREST_EFFORT = "That is the model's nearest effort. If it will not do, use another model."
_CHANGES = {
    # These fields have no way to name an effort, so the app cannot send the new value itself.
    "thinking": _NEAREST_EFFORT,
    "chat_template_kwargs": _NEAREST_EFFORT,
    "prompt": "Use /chat/completions.",
    "dimensions": "Nothing is wrong if the model offers that size, as Nomic 1.5 and Qwen3 do.",
}
_REFUSALS = {
    "budget_exceeded": "Raise `budget_inr` under [projects.{project}], or find what is spending it.",
    "rate_limit_exceeded": "Call less often, or raise `requests_per_minute` under [projects.{project}] or the plan.",
    "context_length_exceeded": 'Send less, or use compaction or `truncation: "auto"`.',
    "previous_response_not_found": "Start a new chain: ids from Fireworks, and erased or expired ones, lead nowhere.",
    "previous_response_in_progress": "Wait for a response to end before you continue it.",
    "conversation_locked": "Send one turn of a conversation at a time.",
    "adjustment_refused": "Remove `{subject}`, or unset SMRITI_STRICT.",
    "unsupported_parameter": "Remove `{subject}`. The error's message says what to use instead.",
    "unsupported_route": "Keep that call with another provider.",
    "unknown_route": "Keep that call with another provider.",
    "key_expired": "Give the app a new key: `smriti keys create --project {project}`.",
    "key_revoked": "Give the app a new key, or stop it.",
    "forbidden": "Give the app a key with the role `api`: `smriti keys create --project {project}`.",
    "request_too_large": "Send less in one request.",
}


def explain(seen: Activity, catalog: Catalog) -> tuple[str, str]:
    if seen.subject == OTHER:
        return "There were too many different names to list, or names that were not plain.", "Read the app's own log."
    if seen.kind == "stand_in":
        return f"`{seen.detail}` answered for `{seen.subject}`.", _after_stand_in(seen, catalog)
    if seen.kind == "refused":
        return f"`{seen.subject}` was refused: {seen.detail}.", _after_refusal(seen, catalog)
    if seen.kind == "failed":
        way_out = "If it goes on, run `smriti doctor`, or give the model a `fallback`."
        return f"`{seen.subject}` failed upstream: {seen.detail}.", way_out
    if seen.subject == "history":
        return f"The history was mended: {seen.detail}.", _REPAIRS.get(seen.detail, "No change is needed.")
    if seen.detail in ("ignored", "dropped"):
        return f"`{seen.subject}` was {seen.detail}.", f"Remove `{seen.subject}`, once the app is fine without it."
    if seen.detail == ANOTHER_NUMBER:
        way_out = "Leave room in it for thinking and for the prompt, or use a model that can answer without thinking."
        return f"`{seen.subject}` was changed to fit the model.", way_out
    way_out = _CHANGES.get(seen.subject, f"Send `{seen.subject}` that way yourself.")
    return f"`{seen.subject}` was changed: {seen.detail}.", way_out


def _after_stand_in(seen: Activity, catalog: Catalog) -> str:
    """The alias keeps the stand-in's effort, or a model that did not think would begin to."""
    target, first_step = encode(seen.detail).decode(), "If it does the job"
    with contextlib.suppress(NotFound):
        resolution = catalog.resolution(seen.subject, seen.project)
        if seen.detail in {model.id for model in resolution.own[1:] + resolution.stand_ins[1:]}:
            return f"It is a fallback, so `{resolution.first.id}` was failing. `smriti doctor` checks that model."
        if not resolution.stand_ins or (usual := resolution.stand_ins[0]).id != seen.detail:
            return f"It goes to `{resolution.first.id}` now, so nothing is left to do."
        if usual.effort:
            target = f'{{ model = {target}, effort = "{usual.effort}" }}'
        if usual.think_tags:
            first_step = "Once the app no longer looks for <think> tags"
    return f"{first_step}, add `{encode(seen.subject).decode()} = {target}` under [projects.{_table(seen)}.aliases]."


def _after_refusal(seen: Activity, catalog: Catalog) -> str:
    if seen.detail != "model_not_found":
        general = "The error's message says what to change."
        return _REFUSALS.get(seen.detail, general).format(project=_table(seen), subject=seen.subject)
    try:
        model = catalog.resolve(seen.subject, seen.project)
    except NotFound as refusal:
        return refusal.message
    if catalog.aliased(seen.subject, seen.project):
        return f"An alias sends it to `{model.id}` now. If it is still refused, `smriti doctor` checks that model."
    return catalog.unavailable(seen.subject, "Sarvam does not serve it.").message


def _table(seen: Activity) -> str:
    return f'"{seen.project}"' if "." in seen.project else seen.project
