"""Background responses, seen from the worker that runs them and from another."""

import openai
import pytest

from app.simulator import Fault, Reply
from tests.support.gateway import Gateway
from tests.support.talk import MODEL, WEATHER, check_stream, heard, say
from tests.support.waiting import eventually

pytestmark = pytest.mark.on_both_databases

ENDLESS = Reply("word " * 1000, pace=0.02)


@pytest.fixture
def elsewhere(shared_gateways, gateway, key, sarvam, database_kind, tmp_path):
    """A client of a second process on the same database."""
    if (name := f"second on {database_kind}") not in shared_gateways:
        shared_gateways[name] = Gateway(tmp_path, gateway.database, sarvam).start()
    with shared_gateways[name].client(key) as client:
        yield client


def ended(client, response):
    def finished():
        stored = client.responses.retrieve(response.id)
        return stored.status != "in_progress" and stored

    return eventually(finished)


def test_a_job_returns_at_once_and_can_be_polled_and_continued_anywhere(client, elsewhere, sarvam):
    sarvam.script(Reply("Done.", delay=0.5))
    queued = say(client, "Work", background=True)

    assert (queued.status, queued.background, elsewhere.responses.retrieve(queued.id).status) == (
        "queued",
        True,
        "in_progress",
    )
    with pytest.raises(openai.ConflictError):
        say(elsewhere, "And?", queued)
    done = ended(elsewhere, queued)
    assert (done.status, done.output_text) == ("completed", "Done.")
    assert elsewhere.responses.cancel(queued.id) == done
    say(elsewhere, "And?", queued)
    assert heard(sarvam) == ["user: Work", "assistant: Done.", "user: And?"]


def test_each_job_belongs_to_the_project_that_sent_it(gateway, client):
    other = gateway.client(gateway.new_key())
    mine, theirs = say(client, "mine", background=True), say(other, "theirs", background=True)

    assert (ended(client, mine).status, ended(other, theirs).status) == ("completed", "completed")
    for attempt in (
        client.responses.retrieve,
        client.responses.cancel,
        lambda id_: client.responses.retrieve(id_, stream=True),
    ):
        with pytest.raises(openai.NotFoundError):
            attempt(theirs.id)


def test_a_refusal_by_sarvam_becomes_a_failed_job(client, sarvam, stream):
    sarvam.script(Fault(402, "No credit"))
    failed = ended(client, say(client, "Work", background=True, stream=stream))

    assert (failed.status, failed.error.message) == ("failed", "Sarvam said: No credit")


def test_a_stream_outlives_its_client_and_resumes_on_another_worker_at_any_event(client, elsewhere, sarvam):
    sarvam.script(Reply("word " * 20, reasoning="Hm.", pace=0.02))
    with client.responses.create(model=MODEL, input="Work", background=True, stream=True) as live:
        seen = [next(live) for _ in range(5)]
    response_id = seen[0].response.id
    seen += elsewhere.responses.retrieve(response_id, stream=True, starting_after=4)

    check_stream([event.to_dict() for event in seen])
    assert seen[-1].response == client.responses.retrieve(response_id)
    assert not sarvam.calls[0].abandoned
    for after in (0, 7, len(seen) - 2, len(seen) - 1, len(seen) + 5):
        assert list(client.responses.retrieve(response_id, stream=True, starting_after=after)) == seen[after + 1 :]
    with elsewhere.responses.stream(response_id=response_id) as replay:
        assert replay.get_final_response().output_text == seen[-1].response.output_text


def test_cancel_works_from_another_worker_keeps_what_was_made_and_is_final(client, elsewhere, sarvam):
    sarvam.script(ENDLESS)
    live = client.responses.create(model=MODEL, input="Work", background=True, stream=True)
    response_id = next(live).response.id
    next(event for event in live if event.type == "response.output_text.delta")
    cancelled = elsewhere.responses.cancel(response_id)

    assert (cancelled.status, cancelled.output_text[:4]) == ("cancelled", "word")
    assert list(live)[-1].response == client.responses.cancel(response_id) == cancelled
    eventually(lambda: sarvam.calls[0].abandoned)


def test_a_result_that_lands_after_a_cancel_does_not_undo_it(gateway, client, sarvam):
    sarvam.script(Reply("Done.", delay=0.05))
    job = say(client, "Work", background=True)
    won = gateway.database.sql(
        "UPDATE turns SET status = 'cancelling' WHERE id = :id AND status = 'in_progress' RETURNING id", id=job.id
    )

    eventually(lambda: gateway.database.sql("SELECT lease_until FROM turns WHERE id = :id", id=job.id) == [(None,)])
    assert client.responses.retrieve(job.id).status == ("cancelled" if won else "completed")


def test_a_deleted_job_stops_and_stays_deleted_with_its_events(gateway, client, elsewhere, sarvam):
    sarvam.script(Reply("jobsecret " * 1000, pace=0.02))
    live = client.responses.create(model=MODEL, input="Work", background=True, stream=True)
    response_id = next(live).response.id
    next(event for event in live if event.type == "response.output_text.delta")
    elsewhere.responses.delete(response_id)

    with pytest.raises(openai.APIError, match="not found"):
        list(live)
    eventually(lambda: sarvam.calls[0].abandoned)
    eventually(lambda: not gateway.database.holds("jobsecret"))
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(response_id)


def test_a_job_whose_worker_died_fails_and_its_stream_says_so(gateway, own_gateway, key, client, sarvam):
    doomed = own_gateway(database=gateway.database)
    sarvam.script(ENDLESS)
    response_id = next(
        doomed.client(key).responses.create(model=MODEL, input="Go", background=True, stream=True)
    ).response.id
    doomed.kill()
    gateway.database.sql("UPDATE turns SET lease_until = 1 WHERE id = :id", id=response_id)  # as if 20 s had passed

    assert list(client.responses.retrieve(response_id, stream=True))[-1].type == "response.failed"


def test_a_foreground_response_cannot_be_cancelled(client):
    with pytest.raises(openai.BadRequestError, match="only a background response"):
        client.responses.cancel(say(client, "hi").id)


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "web_search"}], "tool_choice": "required"},
        {"tools": [WEATHER, WEATHER | {"parameters": {"type": "object"}}]},
    ],
)
def test_a_job_that_could_only_fail_is_refused_at_once(client, fields):
    with pytest.raises(openai.BadRequestError):
        say(client, "Work", background=True, **fields)
