"""Reads a GBNF grammar, lists its outputs if they are few, and writes it in the form that llguidance matches.

llguidance parses GBNF well, but its own converter loses `\\u` escapes and lexes greedily, which refuses valid text.
So only its parser is used.
"""

import graphlib
import re
from collections.abc import Iterator

from llguidance.gbnf_to_lark import (
    ASTNode,
    GbnfToLarkError,
    GrammarParser,
    LiteralNode,
    RegexNode,
    RepetitionNode,
    RuleRefNode,
    SequenceNode,
)

MAX_OUTPUTS = 100
MAX_OUTPUT_LENGTH = 1000
MAX_RULES = 500
MAX_SHORTEST_TEXT = 100_000

_WIDE_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})|\\U([0-9a-fA-F]{8})")
_CHARACTER = re.compile(r"\\x..|\\.|.", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_EVERY_CHARACTER = [(0, 0x10FFFF)]


class GrammarError(ValueError):
    pass


class _TooManyOutputs(Exception):
    pass


class Rules:
    def __init__(self, source: str) -> None:
        try:
            parsed = GrammarParser().parse(_WIDE_ESCAPE.sub(_narrowed, source))
        except (GbnfToLarkError, IndexError, ValueError) as error:
            raise GrammarError(str(error)) from None
        if len(parsed) > MAX_RULES:
            raise GrammarError(f"a grammar may have at most {MAX_RULES} rules")
        self._rules = {name: rule.alternatives.simplify() for name, rule in parsed.items()}
        self._uses: dict[str, set[str]] = {}
        pending = ["root"]
        while pending:
            if (name := pending.pop()) not in self._rules:
                raise GrammarError(f"the rule {name!r} is not defined")
            if name not in self._uses:
                self._uses[name] = set(_references(self._rules[name]))
                pending += self._uses[name]
        try:
            self._bottom_up: list[str] | None = list(graphlib.TopologicalSorter(self._uses).static_order())
        except graphlib.CycleError:
            self._bottom_up = None
        shortest: dict[str, int] = {}
        for name in self._bottom_up or ():  # each rule can double the one before, and llguidance writes them all out
            shortest[name] = _shortest(self._rules[name], shortest)
            if shortest[name] > MAX_SHORTEST_TEXT:
                raise GrammarError(f"the rule {name!r} matches no text under {MAX_SHORTEST_TEXT:,} characters")

    def as_lark(self) -> str:
        # Upper-case names are lexemes. Without recursion the whole grammar can be one, and is matched as a regular
        # expression. With it every character is its own. Neither way can a greedy lexeme take too much.
        prefix = "r" if self._bottom_up is None else "R"
        names = {name: f"{prefix}{number}" for number, name in enumerate(self._uses)}
        lines = [f"{names[name]}: {_lark(self._rules[name], names)}" for name in self._uses]
        return "\n".join([f"start: {names['root']}", *lines])

    def outputs(self) -> list[str] | None:
        """Every text that the grammar allows, or None if there are many."""
        known: dict[str, list[str]] = {}
        try:
            for name in self._bottom_up or ():
                known[name] = _outputs(self._rules[name], known)
        except _TooManyOutputs:
            return None
        return known.get("root")


def _narrowed(escape: re.Match[str]) -> str:
    if not (digits := escape[1] or escape[2]):
        return escape[0]
    code = int(digits, 16)
    if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        raise ValueError(f"{escape[0]} is not a character")
    return f"\\x{code:02x}" if code < 0x100 else chr(code)


def _character(written: str) -> str:
    if len(written) == 1:
        return written
    return bytes.fromhex(written[2:]).decode("latin-1") if written[1] == "x" else _CONTROLS.get(written[1], written[1])


def _text(node: LiteralNode) -> str:
    return "".join(map(_character, _CHARACTER.findall(node.value)))


def _character_class(node: RegexNode) -> tuple[bool, list[tuple[int, int]]]:
    """Whether it is negated, and its ranges."""
    if node.rx == ".":
        return False, _EVERY_CHARACTER
    negated = node.rx.startswith("[^")
    written = _CHARACTER.findall(node.rx[1 + negated : -1])
    ranges, place = [], 0
    while place < len(written):
        last = place + 2 if place + 2 < len(written) and written[place + 1] == "-" else place
        ranges.append((ord(_character(written[place])), ord(_character(written[last]))))
        place = last + 1
    if not ranges or any(low > high for low, high in ranges):
        raise GrammarError(f"the class {node.rx} is empty or runs backwards")
    return negated, ranges


def _references(node: ASTNode) -> Iterator[str]:
    if isinstance(node, RuleRefNode):
        yield node.name
    for child in node.children():
        yield from _references(child)


def _shortest(node: ASTNode, known: dict[str, int]) -> int:
    match node:
        case RuleRefNode():
            return known[node.name]
        case LiteralNode():
            return len(_text(node))
        case RegexNode():
            return 1
        case RepetitionNode():
            return node.min_times * _shortest(node.node, known)
        case SequenceNode():
            return sum(_shortest(child, known) for child in node.nodes)
    return min(_shortest(child, known) for child in node.children())


def _lark(node: ASTNode, names: dict[str, str]) -> str:
    match node:
        case RuleRefNode():
            return names[node.name]
        case LiteralNode():
            return " ".join(f"/\\x{{{ord(character):x}}}/" for character in _text(node)) or '""'
        case RegexNode():
            negated, ranges = _character_class(node)
            return f"/[{'^' * negated}" + "".join(f"\\x{{{low:x}}}-\\x{{{high:x}}}" for low, high in ranges) + "]/"
        case RepetitionNode(max_times=0):
            return '""'
        case RepetitionNode():
            return f"({_lark(node.node, names)}){{{node.min_times},{node.max_times or ''}}}"
        case SequenceNode():
            return " ".join(_lark(child, names) for child in node.nodes) or '""'
    return f"({' | '.join(_lark(child, names) for child in node.children())})"


def _outputs(node: ASTNode, known: dict[str, list[str]]) -> list[str]:
    match node:
        case RuleRefNode():
            return known[node.name]
        case LiteralNode():
            return [_text(node)]
        case RegexNode():
            negated, ranges = _character_class(node)
            if negated or any(high - low >= MAX_OUTPUTS or low <= 0xD800 <= high for low, high in ranges):
                raise _TooManyOutputs
            return _few([chr(code) for low, high in ranges for code in range(low, high + 1)])
        case RepetitionNode():
            if node.max_times is None or node.max_times > MAX_OUTPUTS:
                raise _TooManyOutputs
            once = _outputs(node.node, known)
            return _joined([once] * node.min_times + [["", *once]] * (node.max_times - node.min_times))
        case SequenceNode():
            return _joined([_outputs(child, known) for child in node.nodes])
    return _few([text for child in node.children() for text in _outputs(child, known)])


def _joined(steps: list[list[str]]) -> list[str]:
    texts = [""]
    for step in steps:
        texts = _few([text + more for text in texts for more in step])
    return texts


def _few(texts: list[str]) -> list[str]:
    texts = list(dict.fromkeys(texts))
    if len(texts) > MAX_OUTPUTS or max(map(len, texts)) > MAX_OUTPUT_LENGTH:
        raise _TooManyOutputs
    return texts
