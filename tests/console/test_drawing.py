"""The pure parts: which turns make a path, the shape of a chart, and how values read."""

import random
from datetime import date
from html.parser import HTMLParser

import pytest

from app.console.drawing import formats
from app.console.drawing.blocks import blocks_of
from app.console.drawing.branches import path_through
from app.console.drawing.charts import day_chart
from app.console.drawing.pen import Pen
from app.protocol import items
from app.store.records import StoredTurn
from app.store.search.terms import read_query


def turn(name, parent=None, **members):
    return StoredTurn("shop", "thread", name, parent, "completed", 0, **members)


@pytest.mark.parametrize(("chosen", "path"), [("", "abe"), ("a", "abe"), ("c", "acd"), ("d", "acd"), ("x", "abe")])
def test_a_path_runs_through_the_chosen_turn_to_its_newest_descendant(chosen, path):
    tree = [turn("a"), turn("b", "a"), turn("c", "a"), turn("d", "c"), turn("e", "b")]
    steps = path_through(tree, chosen)

    assert "".join(step.turn.id for step in steps) == path
    assert [len(step.siblings) for step in steps] == [1, 2, 1]


@pytest.mark.parametrize(("chosen", "branch", "path"), [("a", "d", "acd"), ("", "c", "acd"), ("b", "d", "abe")])
def test_a_path_keeps_to_the_readers_branch_unless_the_chosen_turn_is_on_another(chosen, branch, path):
    tree = [turn("a"), turn("b", "a"), turn("c", "a"), turn("d", "c"), turn("e", "b")]

    assert "".join(step.turn.id for step in path_through(tree, chosen, branch)) == path


def test_a_path_can_be_longer_than_the_stack_is_deep():
    chain = [turn("0"), *(turn(str(number + 1), str(number)) for number in range(5000))]

    assert len(path_through(chain, "0")) == len(chain)


def test_tools_that_the_gateway_ran_are_named():
    output = [
        items.ToolListing(server_label="wiki", tools=[{"name": "find"}]),
        items.ApprovalRequest(name="find", server_label="wiki"),
        items.Approval(approval_request_id="mcpr_1", approve=False),
        items.McpCall(name="find", server_label="wiki"),
        items.PythonCall(),
        items.HostedCall(function="refund"),
    ]

    assert [(block.speaker, block.title) for block in blocks_of([turn("a", output=output)])["a"]] == [
        ("Tools", ""),
        ("Asks to run", "wiki / find"),
        ("Declined", "mcpr_1"),
        ("Tool run", "wiki / find"),
        ("Tool run", "python"),
        ("Tool run", "refund"),
    ]


def test_a_chart_has_round_levels_and_shows_even_a_tiny_day():
    first, last = date(2027, 1, 1), date(2027, 1, 10)
    chart = day_chart({first: 0.0001, last: 135}, first, last)

    assert [value for value, _ in chart.levels] == [0, 50, 100, 150]
    assert [column.height for column in chart.columns] == [1, 90]
    assert chart.dates[0] == (last, 95)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((0,), "₹0.00"),
        ((0.00123,), "<₹0.01"),
        ((12.5, 4, True), "≈₹12.5000"),
        ((999.999,), "₹1,000.00"),
        ((1234567.8,), "₹12,34,567.80"),
    ],
)
def test_rupees(arguments, text):
    assert formats.rupees(*arguments) == text


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, name, attributes):
        self.names.add(name)
        self.attributes.update(attributes)

    def handle_data(self, text):
        self.text += text


HOSTILE = (
    *("<script>x</script>", "<img src=x onerror=x>", "<a href='x'>", "<!--", "</pre>", "&lt;b&gt;", "{0}", '"', "\0"),
    *("[x](javascript:x)", "![x](http://a.invalid/x)", "<http://a.invalid>", "[x]: http://a.invalid", "[x]"),
    *(
        '\n```" onclick=x\n',
        "\n```\n",
        "\n|a|b|\n|:-:|-:|\n|",
        "\n# ",
        "\n> ",
        "\n- ",
        "\n    ",
        "**",
        "`",
        "~~",
        "\n\n",
    ),
)


def test_no_markdown_makes_a_link_an_image_or_html_of_its_own():
    dice, names, attributes = random.Random(0), set(), set()
    for _ in range(300):
        pen = Pen(read_query("script x"))
        tags = Tags(pen.markdown("*" + " ".join(dice.choices(HOSTILE, k=12))))
        names, attributes = names | tags.names, attributes | tags.attributes

    allowed = "p br h3 h4 ul li blockquote strong em s code div pre table thead tbody tr th td mark hr"
    assert {"table", "pre", "mark"} <= names <= set(allowed.split())
    assert attributes == {("class", name) for name in ("clip", "code", "center", "right")}


def test_markdown_hides_no_address():
    text = "[Pay here](http://a.invalid/pay) ![](http://a.invalid/pixel)\n[note]: http://a.invalid"

    assert Tags(Pen(()).markdown(f"**{text}**")).text.strip() == text


@pytest.mark.parametrize(
    "text", ["plain words", "*a* " * 30_000, "|a" * 300 + "\n" + "|-" * 300 + "\nx" * 300], ids=len
)
def test_plain_or_costly_text_is_not_parsed(text):
    assert Pen(()).markdown(text) is None


@pytest.mark.parametrize(
    "url", ["https://example.invalid/a.png", "data:image/svg+xml;base64,AAAA", 'data:image/png;base64,A"', "data:,a"]
)
def test_other_images_are_not_safe(url):
    assert not formats.is_safe_image(url)
