import pytest

from app.config import Config
from app.simulator import Fault, Hangup, Raw, Reply
from app.simulator.improviser import improvise
from app.upstream.catalog import Catalog

OFFERED = {model.id for model in Catalog(Config()).models.values() if not model.withdrawn}
COMPLETED = {"type": "response.completed", "response": {"output": [{"content": "OK"}]}}


def answer(sarvam, step, when):
    sarvam.default = lambda call: step if when(call) else improvise(call)


def test_the_catalog_agrees_with_the_simulator_on_every_model(doctor, sarvam):
    sarvam.provisioned = OFFERED
    run = doctor("--all", "--yes")

    assert (run.status, run.checks("differs"), run.toml) == (0, [], "")
    assert {call.body["model"] for call in sarvam.calls[1:]} == OFFERED
    assert f"up to {len(sarvam.calls) - 1} small paid calls" in run.err


def test_wrong_overrides_are_corrected_and_the_others_kept(doctor, config):
    config.write_text("""
        [models."glm5.3"]
        thinking_allowance = 8192
        price.input = 1.5
        media = ["image"]
        max_stop_strings = 8
        system_first = true
        replay_reasoning = false
        responses = { efforts = ["low", "max"], lacks = [] }
        chat.lacks = ["logprobs", "min_p", "developer_role"]
    """)
    run = doctor("--yes")

    assert run.status == 1
    assert run.toml.splitlines() == [
        '[models."glm5.3"]',
        "thinking_allowance = 8192",
        "price.input = 1.5",
        "media = []",
        "max_stop_strings = 4",
        "system_first = false",
        "replay_reasoning = true",
        'responses.efforts = ["low", "high"]',
        'responses.lacks = ["logprobs"]',
        'chat.lacks = ["logprobs", "min_p", "top_k"]',
    ]
    config.write_text(run.toml)
    assert doctor("--yes").status == 0


@pytest.mark.parametrize(
    ("model", "overrides", "unsupported", "line"),
    [
        ("glm5.3-flash", "", {"top_k"}, 'chat.lacks = ["min_p", "top_k"]'),
        ("glm5.3-flash", "", {"reasoning"}, "responses.efforts = []"),
        ("glm5.3-flash", "max_stop_strings = 4", set(), "max_stop_strings = 16"),
        ("qwen38-27b", "thinks_with_json = true", set(), "thinks_with_json = false"),
        ("deepseekv4.1-flash-1017", "thinks_with_json = false", set(), "thinks_with_json = true"),
        ("qwen38-27b", "system_first = false", set(), "system_first = true"),
    ],
)
def test_pasting_the_lines_makes_the_next_run_clean(doctor, sarvam, config, model, overrides, unsupported, line):
    config.write_text(f'[models."{model}"]\n{overrides}')
    sarvam.unsupported = unsupported
    run = doctor("--model", model, "--yes")

    assert (run.status, run.toml) == (1, f'[models."{model}"]\n{line}\n')
    config.write_text(run.toml)
    assert doctor("--model", model, "--yes").status == 0


def test_one_refused_tier_does_not_condemn_the_next(doctor, sarvam):
    refusal = Fault(400, "Unsupported parameter(s): reasoning_effort")
    answer(sarvam, refusal, lambda call: call.body.get("reasoning_effort") == "low" and not call.prompt.schema)

    assert doctor("--model", "glm5.3", "--yes").checks("differs") == ["chat: effort low"]


@pytest.mark.parametrize(
    ("route", "thought"),
    [
        ("chat", Reply("OK", usage={"completion_tokens_details": {"reasoning_tokens": 9}})),
        ("chat", Raw({"choices": [{"message": {"reasoning_content": "Hm"}}]})),
        ("responses", Raw({"output": [{"type": "reasoning", "content": "Hm"}]})),
    ],
)
def test_an_effort_of_none_must_stop_the_thinking(doctor, sarvam, route, thought):
    answer(
        sarvam, thought, lambda call: call.route == route and call.prompt.effort == "none" and not call.prompt.schema
    )

    assert doctor("--model", "qwen38-27b", "--yes").checks("differs") == [f"{route}: effort none"]


@pytest.mark.parametrize(
    ("route", "body", "check"),
    [
        ("chat", {}, "chat: served to this account"),
        ("chat", {"choices": [{"text": "OK"}]}, "chat: served to this account"),
        ("responses", {"status": "completed"}, "responses: served on this route"),
    ],
)
def test_a_reply_with_no_answer_in_it_proves_nothing(doctor, sarvam, route, body, check):
    answer(sarvam, Raw(body), lambda call: call.route == route)
    run = doctor("--model", "glm5.3", "--yes")

    assert (run.status, run.checks("could not tell"), run.toml) == (1, [check], "")


@pytest.mark.parametrize(
    ("step", "verdict"),
    [
        (Fault(400, "The root must be an object."), "differs"),
        (Reply("OK"), "differs"),
        (Reply('"blue"'), "differs"),
        (Reply('"red"', reasoning="hm " * 2000), "could not tell"),
    ],
)
def test_a_string_enum_must_be_taken_and_obeyed(doctor, sarvam, step, verdict):
    answer(sarvam, step, lambda call: call.prompt.schema)
    run = doctor("--yes")

    assert (run.status, run.checks(verdict), run.toml) == (1, ["chat: string enum obeyed"], "")


def test_a_strict_function_must_be_taken(doctor, sarvam):
    answer(sarvam, Fault(400), lambda call: any(function.strict for function in call.prompt.functions))

    assert doctor("--yes").checks("differs") == ["chat: strict function", "responses: strict function"]


@pytest.mark.parametrize(
    ("arguments", "settings_text", "status"),
    [((), "", 0), (("--model", "deepseekv4-pro"), "", 1), ((), 'aliases.bot = "deepseekv4-pro"', 1)],
)
def test_all_expects_only_named_and_aliased_models_to_be_served(doctor, config, arguments, settings_text, status):
    config.write_text(settings_text)
    run = doctor("--all", "--yes", *arguments)

    assert (run.status, run.toml) == (status, '[models."deepseekv4-pro"]\nwithdrawn = true\n' * status)


def test_all_fails_if_no_model_is_served(doctor, sarvam):
    sarvam.default = Fault(404, "No such model.")
    run = doctor("--all", "--yes")

    assert (run.status, run.toml) == (1, "")


@pytest.mark.parametrize(
    ("model", "toml"), [("deepseekv4-pro", '[models."deepseekv4-pro"]\nwithdrawn = true\n'), ("mistyped", "")]
)
def test_an_unserved_model_costs_one_call(doctor, sarvam, model, toml):
    run = doctor("--model", model, "--yes")

    assert (run.status, run.toml, len(sarvam.calls)) == (1, toml, 2)
    assert "differs: 1, not tried: " in run.out


def test_a_route_that_refuses_every_call_is_not_blamed_on_the_fields(doctor, sarvam):
    sarvam.unsupported = {"max_output_tokens"}
    run = doctor("--yes")

    assert (run.status, run.checks("differs"), run.toml) == (1, ["responses: served on this route"], "")


@pytest.mark.parametrize("trouble", [Fault(429), Fault(503), Hangup(), Reply("OK", fail_after=0), Reply("OK", delay=5)])
def test_passing_trouble_is_not_a_difference(doctor, sarvam, trouble):
    answer(sarvam, trouble, lambda call: call.body.get("reasoning") == {"effort": "low"})
    run = doctor("--yes", SMRITI_UPSTREAM_TIMEOUT=0.5)

    assert (run.status, run.checks("differs"), run.toml) == (1, [], "")
    assert run.checks("could not tell") == ["responses: effort low"]


@pytest.mark.parametrize(
    ("route", "events", "complaint"),
    [
        ("responses", [{"type": "response.output_text.delta", "delta": "OK"}], "no final event"),
        ("responses", [{"type": "response.thought.delta", "delta": "Hm"}, COMPLETED], "response.thought.delta"),
        ("responses", [COMPLETED], "no deltas"),
        ("chat", [{"choices": []}, "[DONE]"], "No chunk had token counts"),
    ],
)
def test_a_stream_that_the_gateway_cannot_use_is_a_difference(doctor, sarvam, route, events, complaint):
    answer(sarvam, Raw(events), lambda call: call.route == route and call.body.get("stream"))
    run = doctor("--yes")

    assert (run.status, len(run.checks("differs")), run.toml) == (1, 1, "")
    assert complaint in run.out


@pytest.mark.parametrize(
    ("step", "complaint"), [(Fault(400, "Too many tokens."), "Too many tokens."), (Reply("OK"), "took an output cap")]
)
def test_an_overflow_in_new_words_or_none_at_all_is_a_difference(doctor, sarvam, step, complaint):
    sarvam.windows = {"glm5.3": 2**21}
    answer(sarvam, step, lambda call: call.prompt.cap == 2**20)
    run = doctor("--yes")

    assert run.checks("differs") == ["chat: overflow recognised", "responses: overflow recognised"]
    assert complaint in run.out


def test_sarvams_words_are_shown_as_plain_text(doctor, sarvam):
    sarvam.script(Fault(500, "[bold]x[/nope] :smile: \x1b[2J\x9b\r\nend"))

    assert "[bold]x[/nope] :smile:  [2J   end" in doctor("--yes").out


@pytest.mark.parametrize("status", [404, 405])
def test_a_missing_route_is_a_difference_and_not_a_lack_of_credit(doctor, sarvam, status):
    answer(sarvam, Fault(status, "No such route."), lambda call: call.route == "responses")
    run = doctor("--yes")

    assert (run.status, run.checks("differs")) == (1, ["responses: served on this route"])
    assert "credit" not in run.err
