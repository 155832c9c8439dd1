"""Splits text into the words that are indexed and searched for.

The databases' own parsers cut Indian words at vowel signs or joiners, and not in the same places, so neither is used.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

_ZERO_WIDTH_SPACE = "\u200b"
_IDEOGRAPHS_AND_KANA = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_VARIATION_SELECTORS = re.compile(r"[\ufe00-\ufe0f]")
# Malayalam's chillus and Bengali's khanda ta are also typed as a consonant, a virama and a joiner.
_SPELLED_OUT = {"ൺ": "ണ്", "ൻ": "ന്", "ർ": "ര്", "ൽ": "ല്", "ൾ": "ള്", "ൿ": "ക്", "ৎ": "ত্"}
# People type the anusvara for the candrabindu (कहां, कहाँ), and Gurmukhi's bindi for its tippi.
_NASALS = {"\u0901": "\u0902", "\u0a81": "\u0a82", "\u0a70": "\u0a02"}
_NUKTA, _VIRAMA = 7, 9  # Unicode's combining classes, which all Indian scripts share


class _Translation(dict[int, str]):
    """A table for `str.translate` that fills as characters are met."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._translate(chr(code)))


def _as_searched(character: str) -> str:
    category = unicodedata.category(character)
    if (category == "Cf" and character != _ZERO_WIDTH_SPACE) or _VARIATION_SELECTORS.match(character):
        return ""  # joiners and other format characters change only how a word is drawn
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category[0] not in "LMN":
        return " "
    if _IDEOGRAPHS_AND_KANA.match(character):  # written without spaces
        return f" {character} "
    letters = unicodedata.normalize("NFD", character)
    if unicodedata.combining(letters[-1]) == _NUKTA:  # often left out: जरूरत for ज़रूरत
        return letters[:-1]
    return _SPELLED_OUT.get(character) or _NASALS.get(character) or character.casefold()


_SEARCHED = _Translation(_as_searched)
_WORD_MASK = _Translation(lambda character: " " if _as_searched(character) == " " else "w")


def spaced_words(text: str) -> str:
    """The words as they are searched for, with only spaces between them."""
    return unicodedata.normalize("NFKC", text).translate(_SEARCHED)


def words_of(text: str) -> list[str]:
    return spaced_words(text).split()


def as_prefix(word: str) -> str:
    """Drops a final virama, which an ending replaces with its vowel: அவர் goes on as அவருக்கு."""
    return word[:-1] if len(word) > 1 and unicodedata.combining(word[-1]) == _VIRAMA else word


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the words are in the text as it was written."""
    return (run.span() for run in re.finditer("w+", text.translate(_WORD_MASK)))
