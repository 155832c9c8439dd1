"""GBNF grammars, which Sarvam cannot enforce."""

import contextlib
import functools
import re
import time

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.chat.grammars import matcher
from app.chat.grammars.grammar import compile_grammar
from app.errors import InvalidRequest
from app.simulator import Raw, Reply
from app.tools.subprocesses import Subprocesses
from tests.support.talk import HI, MODEL, sse_data

VERDICT = 'root ::= "approve" | "reject" | "escalate"'
INVOICE = 'root  ::= "INV-" digit digit digit ("/" [A-Z]+)?  # a comment\ndigit ::= [0-9]'
STEPS = 'root ::= step+\nstep ::= "* " [^\\n]+ "\\n"'
PAIRS = 'root ::= n n | "(" root ")"\nn ::= [0-9]+'
USAGE = {"prompt_tokens": 10, "completion_tokens": 5}


def doubling(leaf):
    return "\n".join(["root ::= r0", *(f"r{n} ::= r{n + 1} r{n + 1}" for n in range(40)), f"r40 ::= {leaf}"])


compiled = functools.cache(matcher.compile_gbnf)


def matches(source, text):
    return matcher.matches(compiled(source)[0], [text], was_cut=False) == [text]


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (INVOICE, "INV-123/AB", "INV-12"),
        (STEPS, "* one\n* दो\n", "one\n"),
        (PAIRS, "((12))", "(1)"),
        ("root ::= word word\nword ::= [a-z]+", "ab", "a"),
        (r'root ::= [\u0900-\u097F ]+ "\u0964"', "नमस्ते दुनिया।", "hello।"),
        (r'root ::= "\U0001F64F" "\x41\\u0041" [\x00-\x09]+', "🙏A\\u0041\t", "🙏AA\t"),
        (r'root ::= [-/\[\]^&~a-c-]+ "\""', '-/[]^&~b"', 'd"'),
        ('root ::= .{2,} "x"{0}', "a\nb", "a"),
        ('root ::= (\r\n  start |\r\n  Start\r\n)+\r\nstart ::= "a"\r\nStart ::= "b"\r\n', "abba", "abc"),
        ('root ::= ([a-z ]+ " "?)*', "hello world " * 2000, "Hello"),
        ('root ::= line{1,20}\nline ::= [^\\n]{1,80} "\\n"?', "A long sentence of ordinary prose. " * 12, "\n"),
    ],
    ids=lambda value: value[:20],
)
def test_text_is_checked_exactly(source, good, bad):
    assert (matches(source, good), matches(source, bad)) == (True, False)


def combined(children):
    pairs = st.tuples(children, children)
    return st.one_of(
        pairs.map(lambda p: (f"{p[0][0]} {p[1][0]}", p[0][1] + p[1][1])),
        pairs.map(lambda p: (f"({p[0][0]} | {p[1][0]})", f"(?:{p[0][1]}|{p[1][1]})")),
        st.tuples(children, st.sampled_from(["*", "+", "?", "{2}", "{0,2}", "{1,}"])).map(
            lambda p: (f"({p[0][0]}){p[1]}", f"(?:{p[0][1]}){p[1]}")
        ),
    )


ATOMS = [('"a"', "a"), ('"ab"', "ab"), ('""', ""), ("[a-b]", "[a-b]"), ("[^a]", "[^a]"), (r'"\u0915"', "क")]


@settings(max_examples=80)
@given(st.recursive(st.sampled_from(ATOMS), combined, max_leaves=5), st.lists(st.text("abक", max_size=5), min_size=5))
def test_both_ways_of_matching_and_the_listed_outputs_agree_with_regular_expressions(expression, texts):
    gbnf, pattern = expression
    flat, recursive = f"root ::= {gbnf}", f'root ::= {gbnf} | "never" root'
    outputs = compiled(flat)[1] or []

    for text in texts + outputs[:3]:
        expected = re.fullmatch(pattern, text) is not None
        assert (matches(flat, text), matches(recursive, text)) == (expected, expected)
        assert not outputs or (text in outputs) == expected


@pytest.mark.parametrize(
    ("source", "count"), [("root ::= [0-9]{2}", 100), ('root ::= [0-9]{2} | "x"', None), (PAIRS, None)]
)
def test_at_most_a_hundred_outputs_make_an_enum(source, count):
    outputs = compiled(source)[1]

    assert (outputs and len(outputs)) == count


@pytest.mark.parametrize(
    "source",
    [
        'start ::= "a"',
        "root ::= missing",
        'root ::= "open',
        'root ::= "\\',
        "root ::= [z-a]",
        "root ::= []",
        r'root ::= "\ud800"',
        'root ::= "a"{3,1}',
        'root ::= "a"{99999999999999999999}',
        "root ::= " + "(" * 5000,
        "root ::= " + '("a" | ' * 100 + '"b"' + ")+" * 100,
        "\n".join(f"r{n} ::= r{n + 1}" for n in range(3000)),
        "#" * 70_000,
        doubling('"a"'),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_grammar_is_refused_by_name(chat, sarvam, source):
    reply = chat(response_format={"type": "grammar", "grammar": source})

    assert (reply.status_code, reply.json()["error"]["param"], sarvam.calls) == (400, "response_format.grammar", [])


@pytest.fixture
def subprocesses(monkeypatch):
    monkeypatch.setattr("app.chat.grammars.grammar.CPU_SECONDS", 0.4)
    with contextlib.closing(Subprocesses()) as subprocesses:
        yield subprocesses


async def test_a_check_that_would_take_long_is_given_up_and_costs_the_server_nothing(subprocesses):
    grammar = await compile_grammar('root ::= root root | "a"', "g", "shop", subprocesses)
    started = time.process_time()
    with pytest.raises(InvalidRequest, match="could not be checked"):
        await grammar.check("a" * 5000, was_cut=False)

    assert time.process_time() - started < 0.1
    assert await grammar.check("aaa", was_cut=False) == "aaa"


def content_of(reply, stream):
    if stream:
        return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in sse_data(reply.text))
    return reply.json()["choices"][0]["message"]["content"]


def test_few_outputs_become_an_enum_and_come_back_bare(chat, sarvam, stream):
    sarvam.script(Reply('"reject"'))
    reply = chat(guided_grammar=VERDICT, stream=stream, max_tokens=1)
    sent = sarvam.calls[0].body

    assert content_of(reply, stream) == "reject"
    assert sent["response_format"]["json_schema"]["schema"] == {
        "type": "string",
        "enum": ["approve", "reject", "escalate"],
    }
    assert (sent["messages"], sent["reasoning_effort"], sent["max_tokens"]) == (HI, "none", 1 + len('"escalate"'))


def test_any_other_grammar_goes_in_the_prompt_and_a_wrong_answer_is_asked_again(chat, sarvam, stream):
    sarvam.script(Reply("Sure! INV-123", usage=USAGE), Reply("```\nINV-123\n```\n", usage=USAGE))
    system = {"role": "system", "content": "Be brief."}
    reply = chat(messages=[system, *HI], response_format={"type": "grammar", "grammar": INVOICE}, stream=stream)
    first, second = (call.body["messages"] for call in sarvam.calls)
    usage = (sse_data(reply.text)[-1] if stream else reply.json())["usage"]

    assert (content_of(reply, stream), usage["prompt_tokens"], usage["completion_tokens"]) == ("INV-123", 20, 10)
    assert first[0]["content"].startswith("Be brief.\n\n")
    assert first[0]["content"].endswith(INVOICE)
    assert second[:3] == [*first, {"role": "assistant", "content": "Sure! INV-123"}]


@pytest.mark.parametrize("source", [VERDICT, INVOICE])
def test_text_that_breaks_the_grammar_is_never_returned(chat, sarvam, stream, source):
    sarvam.default = Reply('"perhaps"')
    reply = chat(guided_grammar=source, stream=stream)

    assert (reply.status_code, reply.json()["error"]["code"], len(sarvam.calls)) == (502, "grammar_mismatch", 3)
    assert (reply.json()["error"]["param"], "perhaps" in reply.text) == ("guided_grammar", False)


def test_a_sound_beginning_cut_by_the_cap_is_returned_as_cut(chat, sarvam):
    sarvam.script(Reply("INV-12 and so on"))
    choice = chat(guided_grammar='root ::= "INV-12 and so on" [a-z]*', max_tokens=2).json()["choices"][0]

    assert (choice["message"]["content"].strip(), choice["finish_reason"]) == ("INV-12 and", "length")


def test_a_refusal_is_held_to_the_grammar_too(chat, sarvam):
    sarvam.default = Raw({"choices": [{"message": {"content": None, "refusal": "NO 1"}, "finish_reason": "stop"}]})

    assert chat(guided_grammar="root ::= [a-z]*").status_code == 502


def test_calls_share_one_child_process(own_gateway, sarvam):
    gateway = own_gateway()
    body = {"model": MODEL, "messages": HI, "response_format": {"type": "grammar", "grammar": INVOICE}}
    sarvam.script(*[Reply("INV-123")] * 3)

    def children_after_a_call():
        gateway.http().post("/chat/completions", json=body).raise_for_status()
        return [child.pid for child in psutil.Process(gateway.process.pid).children()]

    [first], *later = (children_after_a_call() for _ in range(3))

    assert later == [[first], [first]]
