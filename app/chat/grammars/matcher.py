"""Compiles grammars and matches text with llguidance. This runs in a child process: a short grammar can cost hours."""

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from app.chat.grammars.gbnf import GrammarError, Rules

_BYTES = LLTokenizer("byte")
_STEP_BYTES = 4
_FUEL = 20_000_000  # the default is meant for one token at a time, and runs out on nested counts
_LIMITS = LLParserLimits(initial_lexer_fuel=_FUEL, step_lexer_fuel=_FUEL, verbose_errors=False)


def compile_gbnf(source: str) -> tuple[str, list[str] | None]:
    """The grammar in llguidance's form, and its outputs if they are few."""
    try:
        rules = Rules(source)
        lark = LLMatcher.grammar_from_lark(rules.as_lark())
        _require_sound(_matcher(lark))
        return lark, rules.outputs()
    except RecursionError:
        raise GrammarError("it is nested too deeply") from None


def matches(lark: str, readings: list[str], was_cut: bool) -> list[str]:
    """The first reading that matches, if any does. One that was cut need only begin to match."""
    for text in readings:
        matcher = _matcher(lark)
        if _consumes(matcher, text.encode()) and ((was_cut and text) or matcher.is_accepting()):
            return [text]
    return []


def _consumes(matcher: LLMatcher, data: bytes) -> bool:
    for start in range(0, len(data), _STEP_BYTES):
        step = list(data[start : start + _STEP_BYTES])
        is_taken = matcher.try_consume_tokens(step) == len(step)
        _require_sound(matcher)
        if not is_taken:
            return False
    return True


def _require_sound(matcher: LLMatcher) -> None:
    if matcher.is_error():
        raise GrammarError(matcher.get_error().partition("\n")[0])


def _matcher(lark: str) -> LLMatcher:
    return LLMatcher(_BYTES, lark, log_level=0, limits=_LIMITS)
