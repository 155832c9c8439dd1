"""Stage one, rule by rule."""

import pytest

from app.chat.nim import STRIPPED, translate
from app.errors import InvalidRequest
from app.protocol.adjustments import Adjustments

SCHEMA = {"type": "object"}
AS_JSON = {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}}
AS_GRAMMAR = {"type": "grammar", "grammar": 'root ::= "a"'}
AS_CHOICE = {"type": "json_schema", "json_schema": {"name": "choice", "schema": {"type": "string", "enum": ["a", "b"]}}}
GUIDES = {"guided_json": SCHEMA, "guided_grammar": 'root ::= "a"', "guided_choice": ["a", "b"]}
ORDINARY = {"min_tokens": 1, "top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1, "tool_choice": "auto", "other": 1}


def kwargs(**members):
    return {"chat_template_kwargs": members}


@pytest.mark.parametrize(
    ("sent", "translated"),
    [
        ({"reasoning_effort": "auto"}, {}),
        ({"reasoning_effort": "high"}, {"reasoning_effort": "high"}),
        (kwargs(enable_thinking=False), {"reasoning_effort": "none"}),
        (kwargs(thinking=False), {"reasoning_effort": "none"}),
        (kwargs(enable_thinking=True, thinking=False), {"reasoning_effort": "none"}),
        (kwargs(enable_thinking=False, reasoning_budget=512, low_effort=True), {"reasoning_effort": "none"}),
        (kwargs(enable_thinking=True, reasoning_budget=512, low_effort=True), {"reasoning_effort": 512}),
        (kwargs(reasoning_budget=-1), {}),
        (kwargs(low_effort=True), {"reasoning_effort": "low"}),
        (kwargs(low_effort=False), {}),
        (kwargs(enable_thinking=True), {}),
        (kwargs(thinking=True, parallel_reasoning_mode="heavy"), {}),
        (kwargs(enable_thinking=False) | {"reasoning_effort": "auto"}, {"reasoning_effort": "none"}),
        (kwargs(enable_thinking=False) | {"reasoning_effort": None}, {"reasoning_effort": "none"}),
        (kwargs(enable_thinking=False) | {"reasoning_effort": "high"}, {"reasoning_effort": "high"}),
        (kwargs(low_effort=True) | {"reasoning_effort": False}, {"reasoning_effort": False}),
        (kwargs(enable_thinking=False) | {"thinking": {"type": "enabled"}}, {"thinking": {"type": "enabled"}}),
        ({"truncate_prompt_tokens": 100}, {"prompt_truncate_len": 100}),
        ({"truncate_prompt_tokens": -1}, {}),
        ({"truncate_prompt_tokens": 100, "prompt_truncate_len": 200}, {"prompt_truncate_len": 200}),
        (GUIDES, {"response_format": AS_JSON}),
        ({"guided_json": '{"type": "object"}'}, {"response_format": AS_JSON}),
        (GUIDES | {"guided_json": None}, {"response_format": AS_GRAMMAR}),
        ({"guided_choice": ["a", "b"]}, {"response_format": AS_CHOICE}),
        (GUIDES | {"response_format": {"type": "text"}}, {"response_format": {"type": "text"}}),
        (ORDINARY, ORDINARY),
    ],
    ids=str,
)
def test_translation(sent, translated):
    before = repr(sent)

    assert translate(sent, Adjustments(strict=True)).fields == translated
    assert repr(sent) == before


def test_sixteen_extras_are_stripped_and_reported():
    extras = """guided_regex guided_decoding_backend stop_token_ids include_stop_str_in_output skip_special_tokens
        spaces_between_special_tokens best_of use_beam_search add_generation_prompt continue_final_message
        add_special_tokens detokenize allowed_token_ids bad_words include_reasoning nvext"""
    adjustments = Adjustments()

    assert translate(dict.fromkeys(extras.split(), "x") | ORDINARY, adjustments).fields == ORDINARY
    assert (len(STRIPPED), str(adjustments)) == (16, ", ".join(f"{name}=dropped" for name in sorted(STRIPPED)))


@pytest.mark.parametrize(
    ("sent", "param"),
    [
        ({"guided_json": "{oops"}, "guided_json"),
        ({"guided_choice": []}, "guided_choice"),
        ({"truncate_prompt_tokens": 0}, "truncate_prompt_tokens"),
        ({"chat_template_kwargs": "off"}, "chat_template_kwargs"),
        (kwargs(reasoning_budget="lots"), "chat_template_kwargs.reasoning_budget"),
    ],
)
def test_a_malformed_nim_field_is_refused_under_its_own_name(sent, param):
    with pytest.raises(InvalidRequest) as refusal:
        translate(sent, Adjustments())

    assert refusal.value.param == param
