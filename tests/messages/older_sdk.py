"""A tool round and two failures, on whichever release of the SDK is first on the path. Prints that release."""

import anthropic

client = anthropic.Anthropic(max_retries=0)
tools = [{"name": "weather", "input_schema": {"type": "object"}}]
options = {"model": "accounts/fireworks/models/glm-5p3", "max_tokens": 4000, "temperature": 0.5, "tools": tools}
history = [{"role": "user", "content": "Weather?"}]

with client.messages.stream(messages=history, thinking={"type": "enabled", "budget_tokens": 2000}, **options) as events:
    first = events.get_final_message()
assert [block.type for block in first.content] == ["thinking", "tool_use"]
result = {"type": "tool_result", "tool_use_id": first.content[1].id, "content": "31 C"}
history += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
assert client.beta.messages.create(messages=history, **options).content[0].text == "Hot."

for wanted, failing in [
    ("api_error", lambda: list(client.messages.create(messages=history, stream=True, **options))),
    ("invalid_request_error", lambda: client.messages.create(messages=[], **options)),
]:
    try:
        failing()
    except anthropic.APIStatusError as error:
        print(error.body["error"]["type"] == wanted)
print(anthropic.__version__)
