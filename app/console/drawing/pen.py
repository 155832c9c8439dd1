"""Writes stored text as HTML, with a search's words marked. Whatever the text holds, the HTML is inert."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from markupsafe import Markup, escape
lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from app.audit.text.marking import marked, matches
from app.store.search.terms import Phrase

# Beyond these, text is shown as it is, since parsing it could take seconds.
MAX_MARKDOWN_CHARACTERS = 100_000
MAX_TABLE_CELLS = 50_000

_MARKDOWN_SIGN = re.compile(r"[*_`#|~]|^\s*(?:[-+>=]|\d+[.)] )", re.MULTILINE)
# These stay as they were written, so that no address is live or hidden.
_LEFT_AS_TEXT = ["link", "image", "autolink", "reference", "entity"]


class Pen:
    """For one page. After `aim`, the next mark gets the id `match`, which a search hit links to."""

    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._phrases = phrases
        self.is_aiming = False

    def aim(self, is_wanted: bool) -> str:
        self.is_aiming = is_wanted
        return ""

    def finds(self, text: str) -> bool:
        return next(matches(text, self._phrases), None) is not None

    def text(self, text: str, *, is_json: bool = False) -> Markup:
        spans = marked(text, self._phrases, is_json=is_json)
        return Markup().join(self._mark(span.text) if span.is_match else span.text for span in spans)

    def markdown(self, text: str) -> Markup | None:
        """None if the text is better shown as it is."""
        if len(text) > MAX_MARKDOWN_CHARACTERS or not _MARKDOWN_SIGN.search(text):
            return None
        lines = text.splitlines()
        if len(lines) * max(line.count("|") for line in lines) > MAX_TABLE_CELLS:  # short rows are filled out
            return None
        tokens = self._parser.parse(text)
        for token in tokens:
            _tame(token)
        return Markup(self._parser.renderer.render(tokens, self._parser.options, {}))

    def _mark(self, text: str) -> Markup:
        tag, self.is_aiming = Markup('<mark id="match">' if self.is_aiming else "<mark>"), False
        return tag + escape(text) + Markup("</mark>")

    @cached_property
    def _parser(self) -> MarkdownIt:
        parser = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(_LEFT_AS_TEXT)
        block = '<div class="clip"><pre class="code">{}</pre></div>'
        for name, form in {"text": "{}", "code_inline": "<code>{}</code>", "fence": block, "code_block": block}.items():
            parser.add_render_rule(name, self._rule(form))
        return parser

    def _rule(self, form: str) -> Callable[..., str]:
        def render(_renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
            return form.format(self.text(tokens[index].content))

        return render


def _tame(token: Token) -> None:
    if style := token.attrs.pop("style", None):  # a column's alignment; the page's policy forbids inline styles
        token.attrSet("class", str(style).removeprefix("text-align:"))
    if token.type.startswith("heading_"):  # below the page's own headings
        token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
