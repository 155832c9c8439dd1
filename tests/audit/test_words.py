import json

import pytest

from app.audit.text.marking import marked
from app.audit.text.printable import unescape_letters
from app.protocol.items import FunctionOutput, Message, Text
from app.protocol.request import Options
from app.store.records import StoredTurn
from app.store.search.terms import Term, read_query, terms_of, texts_of
from app.store.search.words import words_of


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("किताब।", "किताब"),
        ("\u095bरूर", "ज\u093cरूर"),
        ("ज़रूरत", "जरूरत"),
        ("\u0931", "र"),
        ("कहाँ", "कहां"),
        ("ਪੰਜਾਬ", "ਪਂਜਾਬ"),
        ("क्\u200dष", "क्ष"),
        ("அவர்கொ", "அவர்க\u0bc6\u0bbe"),
        ("അവൻ", "അവന്\u200d"),
        ("४४१७", "4417"),
        ("STRASSE", "straße"),
        ("a\0b_c", "a b c"),
    ],
    ids=ascii,
)
def test_spellings_that_look_alike_are_the_same_words(one, other):
    assert words_of(one) == words_of(other)


def test_vowel_signs_stay_in_their_word():
    assert words_of("किताब, कातिब புத்தகம்") == ["किताब", "कातिब", "புத்தகம்"]


def test_only_quotes_and_a_final_star_are_syntax():
    assert read_query('NOT "a-b*" c-d* * "" “e f” "g') == [
        (Term("not"),),
        (Term("a"), Term("b", True)),
        (Term("c"),),
        (Term("d", True),),
        (Term("e"), Term("f")),
        (Term("g"),),
    ]


@pytest.mark.parametrize(
    ("query", "text", "found"),
    [
        ("जरूरत कहां", "ज़रूरत कहाँ है?", ["ज़रूरत", "कहाँ"]),
        ("அவர்*", "அவருக்கு அவர் அவன்", ["அவருக்கு", "அவர்"]),
        ('"late fee" fee', "A Late, fee; late. No fee", ["Late, fee", "fee"]),
        ('"late fee"', "x" * 1996 + " late fee late fee", ["late fee"] * 2),
        ("pune", r'{"a": "in\nPune"}', ["Pune"]),
        ("a", "a a", ["a", "a"]),
    ],
    ids=range(6),
)
def test_matches_are_marked_in_the_text_as_written(query, text, found):
    spans = marked(text, read_query(query), is_json=True)

    assert [span.text for span in spans if span.is_match] == found
    assert "".join(span.text for span in spans) == text


def test_escaped_letters_are_shown_and_json_keeps_its_meaning():
    value = ["पानी 😀 क्\u200dष", 'a"\n\\u0915', "\u202e\x9b\ud800"]
    shown = unescape_letters(json.dumps(value))

    assert shown == '["पानी 😀 क्\u200dष", ' + json.dumps(value[1:])[1:]
    assert json.loads(shown) == value


def test_escapes_are_read_in_a_result_that_is_not_json():
    result = FunctionOutput(call_id="c", output=r'cut: {"a": "\u0915\u093F\nb\tc \ud83d\ude00 \ud83d \\n \u09')
    turn = StoredTurn("p", "t", "t", None, "added", 0, input=[result])
    assert list(texts_of(turn)) == [("result", 'cut: {"a": "कि\nb\tc 😀 \ufffd \\n \\u09')]


def test_a_turns_terms_stay_as_stored_indexes_have_them():
    """SQLite forgets a turn by being given its terms again. A change here needs a migration that empties the index."""
    said = [Message("user", [Text("Hi, hi! किताब। ४२")])]
    turn = StoredTurn("p", "t", "t", None, "completed", 0, Options("m", user="u", metadata={"a": 1}), said)

    assert terms_of(turn).split() == [
        "§",
        "§795ed0c93f5a4f269bd3",
        "§200c3fcc8949290a8cb5",
        "§1806181febee61b1e2ec",
        "§d85b9b5a22f6b38bd8eb",
        "hi",
        "hi",
        "किताब",
        "42",
    ]
