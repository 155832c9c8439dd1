"""`POST /completions`."""

import openai
import pytest

from app.completions.templates import turns_of
from app.simulator import Reply
from tests.support.talk import IMAGE, MODEL, VISION_MODEL, adjusted

TALK = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "A river?")]

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


@pytest.fixture
def client(gateway, key):
    """The SDK's own type does not allow the null `finish_reason` that every server streams."""
    with gateway.client(key, _strict_response_validation=False) as client:
        yield client


def written(opening, turn, ending, **names):
    return opening + "".join(turn.format(names.get(role, role), text) for role, text in TALK) + ending


@pytest.mark.parametrize(
    "prompt",
    [
        written("", "<|im_start|>{}\n{}<|im_end|>\n", "<|im_start|>assistant\n<think>\n\n</think>\n\n"),
        written(
            "<|begin_of_text|>",
            "<|start_header_id|>{}<|end_header_id|>\n\n{}<|eot_id|>",
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        written("<bos>", "<start_of_turn>{}\n{}<end_of_turn>\n", "<start_of_turn>model\n", assistant="model"),
        written("\n", "<|{}|>\n{}</s>\n", "<|assistant|>"),
        written("", "<|start|>{}<|message|>{}<|end|>", "<|start|>assistant"),
        "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nHi [/INST] Hello </s><s>[INST] A river? [/INST]",
        "<｜begin▁of▁sentence｜>Be brief.<｜User｜>Hi<｜Assistant｜>Hello<｜end▁of▁sentence｜><｜User｜>"
        "A river?<｜Assistant｜>",
    ],
    ids=["chatml", "llama-3", "gemma", "zephyr", "gpt-oss", "llama-2", "deepseek"],
)
def test_a_prompt_in_a_template_becomes_its_turns(prompt):
    assert turns_of(prompt) == TALK


def test_a_closing_mark_inside_a_turn_is_the_users_text():
    assert turns_of("<s>[INST] Was <s>₹90</s>, now ₹70. [/INST]") == [("user", "Was <s>₹90</s>, now ₹70.")]


def test_an_old_trace_of_gpt_oss_is_not_taken_for_its_answer():
    answer = "<|start|>assistant<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final"
    prompt = written("", "<|start|>{}<|message|>{}<|end|>", "<|start|>assistant")

    assert turns_of(prompt.replace("<|start|>assistant", answer, 1)) == TALK


@pytest.mark.parametrize("prompt", ["  Once upon a time ", "What does [INST] mean in <|im_start|>user?", "[INST]"])
def test_any_other_prompt_is_left_as_it_is(prompt):
    assert turns_of(prompt) == [("user", prompt)]


def test_choices_are_numbered_through_the_prompts(client, sarvam, stream):
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    sarvam.default = lambda call: Reply(f"{call.prompt.turns[0].text} flows.", reasoning="Hm.", usage=usage)
    made = client.completions.create(model=MODEL, prompt=["Ganga", "Kaveri"], n=2, stop=" END", stream=stream)

    parts, texts = list(made) if stream else [made], [""] * 4
    for choice in (choice for part in parts for choice in part.choices):
        texts[choice.index] += choice.text
    assert texts == ["Ganga flows."] * 2 + ["Kaveri flows."] * 2
    assert [choice.finish_reason for part in parts for choice in part.choices if choice.finish_reason] == ["stop"] * 4
    assert [call.body["stop"] for call in sarvam.calls] == [[" END"]] * 4
    assert {(part.object, part.id[:5], part.model) for part in parts} == {("text_completion", "cmpl-", MODEL)}
    assert (parts[-1].usage.prompt_tokens, parts[-1].usage.completion_tokens) == (20, 12)


def test_the_start_of_an_answer_is_continued_and_the_header_says_how(http, sarvam):
    sarvam.script(Reply("The river is Ganga."))
    body = {"model": VISION_MODEL, "prompt": "[INST] <image> Which? [/INST] The river is", "images": [IMAGE]}
    reply = http.post("/completions", json=body)

    assert reply.json()["choices"][0]["text"] == " Ganga."
    assert adjusted(reply)[:2] == ["prompt=sent-as-chat", "history=prefill-sent-as-instruction"]
    assert sarvam.calls[0].body["messages"][0]["content"][0] == {"type": "image_url", "image_url": {"url": IMAGE}}


def test_a_stream_that_is_cut_raises(client, sarvam):
    sarvam.script(Reply("one two three", cut_after=2))

    with pytest.raises(openai.APIError, match="ended the connection before the answer"):
        list(client.completions.create(model=MODEL, prompt="hi", stream=True))


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": [1, 2]},
        {"prompt": [[1, 2]]},
        {"prompt": ""},
        {"prompt": ["hi"] * 129},
        {"echo": True},
        {"prompt_logprobs": 1},
        {"suffix": "end"},
        {"images": [IMAGE]},
        {"images": [IMAGE], "prompt": "<|im_start|>system\n<image><|im_end|><|im_start|>user\nhi"},
        {"functions": [{"name": "f"}]},
    ],
)
def test_what_chat_cannot_do_is_refused_by_name(http, sarvam, fields):
    reply = http.post("/completions", json={"model": MODEL, "prompt": "hi"} | fields)

    assert (reply.status_code, reply.json()["error"]["param"], sarvam.calls) == (400, next(iter(fields)), [])
