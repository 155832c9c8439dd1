"""Random JSON, and valid requests with a few places damaged: those get past the first check."""

import copy
import os

from hypothesis import Phase, example, settings
from hypothesis import strategies as st

fuzz = settings(max_examples=int(os.environ.get("EXAMPLES", "150")), phases=[Phase.explicit, Phase.generate])

_AWKWARD = ["", "\0", "\n", "`", " - at `$", "nan", "inf", "1e999", "-1", "true", "null", "{}", "नमस्ते", "x" * 600]
_WORDS = ["auto", "function", "custom", "mcp", "sse", "text", "assistant", "tool", "json_schema", "http://[", "data:,"]
scalars = (
    st.sampled_from([None, True, False, 0, -1, 2**31, 2**63, 2**64, 10**400, 0.5, 1e308, *_AWKWARD, *_WORDS])
    | st.text("a1_ .%\\é\u2028", max_size=5)
    | st.integers()
)
names = st.sampled_from(["type", "name", "id", "function", "schema", "url", "tools", *_AWKWARD])
values = scalars | st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=4)


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


@st.composite
def damaged(draw, samples):
    body = copy.deepcopy(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 2))):
        places = list(_places(body))
        node, key = places[draw(st.integers(0, len(places) - 1))]
        match draw(st.sampled_from(["replace", "replace", "remove", "add"])):
            case "remove":
                del node[key]
            case "add" if isinstance(node, dict):
                node[draw(names)] = draw(values)
            case _:
                node[key] = draw(values)
    return body


def with_examples(cases):
    """Runs each of the cases too, as `@example` does for one."""

    def decorate(test):
        for case in cases:
            test = example(case)(test)
        return test

    return decorate
