"""Summaries are stored, verified, exported and erased with the turns that they cover."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from app.simulator import Reply, ToolCall
from tests.audit.test_sent_requests import rebuilt
from tests.support.summaries import PADDING, TRIGGER, above, chain_of, is_for_summary, kinds, remember, summary_line
from tests.support.talk import MODEL, adjusted, heard, say
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _summarising_model(sarvam):
    sarvam.default = remember


def is_gone(gateway, *texts):
    return eventually(lambda: not any(map(gateway.database.holds, texts)), seconds=5)


def test_every_call_of_a_compacted_chain_is_rebuilt_as_it_was_sent(client, sarvam, auditor):
    responses = chain_of(client, "a", "b", "c", "d", instructions="Be brief.", **above(500))
    responses.append(say(client, [TRIGGER], responses[-1], stream=True))
    responses += chain_of(client, *"efghijkl", after=responses[-1])
    sarvam.windows = {"glm5.3": 1600}
    responses += chain_of(client, "m", after=responses[-1], **above(500))
    sarvam.windows = {}
    run = Reply(calls=[ToolCall("python", '{"code": "print(\'word \' * 400)"}')])
    sarvam.script(run, Reply("#so_far"), run)
    python = {"type": "code_interpreter", "container": {"type": "auto"}}
    responses.append(say(client, "go", responses[-1], tools=[python], **above(500)))

    sent = rebuilt(auditor, *responses)
    assert [(each["verdict"], each["body"]) for each in sent] == [("verified", call.body) for call in sarvam.calls]
    assert sum("<earlier_summary>" in call.raw.decode() for call in sarvam.calls) >= 1
    assert kinds(responses[-1])[:2] == ["code_interpreter_call", "compaction"]


@pytest.mark.on_both_databases
def test_deleting_a_covered_turn_leaves_its_text_nowhere(gateway, client, http, sarvam, auditor, marker):
    opening, covered, *later = chain_of(client, "a", marker, "c", "d", "e", **above(500))
    sibling = chain_of(client, "x", "y", after=opening, **above(500))[-1]
    sealed = [item.encrypted_content for each in later for item in each.output if item.type == "compaction"]
    assert (len(sealed), heard(sarvam)[0]) == (2, summary_line("#a #x"))
    assert auditor.export().count(marker.encode()) == 3

    client.responses.delete(covered.id)
    sarvam.calls.clear()
    last = say(client, "f", later[-1], **above(500))

    assert heard(sarvam) == [summary_line("#a #c #d #e"), "user: f"]
    reads = [http.get(path).text for path in ("/responses", f"/responses/{last.id}/input_items?limit=100")]
    reads += [auditor.export(format=form).decode() for form in ("jsonl", "csv", "markdown")]
    reads += [call.raw.decode() for call in sarvam.calls]
    assert not any(text in read for read in reads for text in (marker, *sealed))
    assert kinds(client.responses.retrieve(sibling.id)) == ["compaction", "message"]
    is_gone(gateway, marker, *sealed)


@pytest.mark.on_both_databases
@pytest.mark.parametrize("is_during_the_summary", [True, False])
def test_an_erasure_reaches_a_summary_that_is_not_yet_stored(gateway, client, sarvam, marker, is_during_the_summary):
    covered, last = chain_of(client, marker, "b")

    def erase_meanwhile(call):
        is_the_moment = is_for_summary(call) == is_during_the_summary and marker in call.raw.decode()
        if is_the_moment:
            pool.submit(client.responses.delete, covered.id)
        return replace(remember(call), delay=0.3 if is_the_moment else 0)

    sarvam.default = erase_meanwhile
    with ThreadPoolExecutor(1) as pool:
        compacting = say(client, "c", last, **above(100))
    assert (marker in sarvam.calls[-1].raw.decode()) != is_during_the_summary
    sarvam.default = remember
    say(client, "d", compacting)

    assert heard(sarvam)[0] == (summary_line("#b") if is_during_the_summary else f"user: #b{PADDING}")
    is_gone(gateway, marker)


def test_a_turn_erased_during_a_summary_that_fails_is_not_sent_with_the_history(client, sarvam, marker):
    covered, last = chain_of(client, marker, "b")
    sarvam.script(Reply("half a summary", delay=0.3, cut_after=1))
    with ThreadPoolExecutor(1) as pool:
        compacting = pool.submit(say, client, "c", last, **above(100))
        eventually(lambda: is_for_summary(sarvam.calls[-1]))
        client.responses.delete(covered.id)

    assert kinds(compacting.result()) == ["message"]
    assert heard(sarvam) == [f"user: #b{PADDING}", "assistant: ok", "user: c"]


@pytest.mark.on_both_databases
def test_an_erasure_follows_a_summary_into_other_threads(gateway, client, http, sarvam, marker):
    sarvam.script(Reply(f"#{marker}"))
    source = say(client, "a")
    referring = say(client, [{"type": "item_reference", "id": source.output[0].id}, TRIGGER])
    carried = client.responses.compact(model=MODEL, previous_response_id=referring.id).output
    new_chain = say(client, [carried[0].to_dict(), {"role": "user", "content": "b"}])
    assert heard(sarvam)[0] == summary_line(f"#{marker}")

    client.responses.delete(source.id)
    reply = http.post("/responses", json={"model": MODEL, "input": "c", "previous_response_id": new_chain.id})

    assert (adjusted(reply), heard(sarvam)) == (["history=erased-summary"], ["user: b", "assistant: ok", "user: c"])
    is_gone(gateway, marker)


def test_a_summary_that_does_not_cover_the_erased_turn_stays_beside_one_that_goes(client, sarvam):
    [carried] = client.responses.compact(model=MODEL, input="#carried").output
    [first] = chain_of(client, "a")
    both = say(client, [carried.to_dict(), TRIGGER], first)
    client.responses.delete(first.id)
    say(client, "b", both)

    assert heard(sarvam) == [summary_line("#carried"), "user: b"]


def test_deleting_a_conversations_item_reaches_a_background_summary(gateway, client, sarvam, marker):
    conversation = client.conversations.create(items=[{"role": "user", "content": f"#{marker}"}]).id
    summary = say(client, [TRIGGER], conversation=conversation, background=True, stream=True).output[0]
    oldest = client.conversations.items.list(conversation, order="asc").data[0]
    client.conversations.items.delete(oldest.id, conversation_id=conversation)
    say(client, "b", conversation=conversation)

    assert heard(sarvam) == ["user: b"]
    is_gone(gateway, marker, summary.encrypted_content)


def test_one_persons_export_has_no_summary_of_what_others_said(client, auditor, marker):
    chain_of(client, "b", "c", after=chain_of(client, marker, user="ravi")[0], user="asha", **above(500))
    chain_of(client, "own", "e", "f", user="asha", **above(500))
    exported = auditor.export(user="asha").decode()

    assert (marker in exported, "#own #e" in exported) == (False, True)


def test_an_imported_chain_goes_on_from_its_summary_which_can_still_be_erased(
    own_gateway, client, sarvam, auditor, project, marker, tmp_path
):
    covered, *_, last = chain_of(client, marker, "b", "c", **above(500))
    (file := tmp_path / "export.jsonl").write_bytes(auditor.export())
    gateway = own_gateway()
    assert gateway.smriti("import", str(file)).returncode == 0
    client = gateway.client(gateway.new_key(project))
    say(client, "d", last)

    assert heard(sarvam)[0] == summary_line(f"#{marker} #b")
    client.responses.delete(covered.id)
    is_gone(gateway, marker)
