import anthropic
import pytest

from tests.support.talk import MODEL


@pytest.fixture
def claude(gateway, key):
    with anthropic.Anthropic(base_url=f"{gateway.origin}/inference", api_key=key, max_retries=0) as client:
        yield client


@pytest.fixture
def ask(claude, stream):
    """The finished message, whichever way it was made."""

    def ask(messages, client=claude, **options):
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        options = {"model": MODEL, "max_tokens": 4000, "messages": messages} | options
        if not stream:
            return client.messages.create(**options)
        with client.messages.stream(**options) as events:
            return events.get_final_message()

    return ask


@pytest.fixture
def post(http):
    def post(messages="hi", path="/messages", **fields):
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return http.post(path, json={"model": MODEL, "max_tokens": 4000, "messages": messages} | fields)

    return post
