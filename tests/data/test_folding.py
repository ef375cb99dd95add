import unicodedata

import pytest

from dayzero.data.normalisation import normalise_name
from dayzero.data.title_lookup import TitleLookup
from dayzero.data.titles import build_lookup_key
from dayzero.mining.aliases import _list_spellings


@pytest.mark.parametrize(
    ("title", "other_word"),
    [
        ("दाल", "दिल"),
        ("ガラス", "カラス"),
        ("パン", "バン"),
        ("ข้าว", "ข่าว"),
        ("мой", "мои"),
        ("பால்", "பல்"),
    ],
)
def test_a_mark_that_makes_another_word_is_kept(title, other_word):
    assert build_lookup_key(title) != build_lookup_key(other_word)
    assert normalise_name(title) != normalise_name(other_word)
    assert other_word not in _list_spellings(title)
    assert build_lookup_key(unicodedata.normalize("NFD", title)) == build_lookup_key(title)
    lookup = TitleLookup(["Ferry"], [()], [None], [title])
    assert (lookup.find_partial(f"Ferry {title}"), lookup.find_partial(f"Ferry {other_word}")) == (
        [0],
        [],
    )


@pytest.mark.parametrize(
    ("title", "query"),
    [
        *(("Amélie", "amelie"), ("Việt", "viet"), ("İz", "iz"), ("Οδύσσεια", "ΟΔΥΣΣΕΙΑ")),
        *(
            ("Ёлки", "елки"),
            ("שָׁלוֹם", "שלום"),
            ("كِتَاب", "كتاب"),
            ("ガラス", "ｶﾞﾗｽ"),
            ("Tea ❤️", "tea"),
        ),
    ],
)
def test_an_accent_that_users_omit_is_folded(title, query):
    assert build_lookup_key(title) == build_lookup_key(query)
