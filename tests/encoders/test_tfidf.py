import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from dayzero.encoders.languages import is_english
from dayzero.encoders.tfidf import Vocabulary, tokenize_words

DOCUMENTS = st.lists(st.lists(st.sampled_from("abcdef"), max_size=6), min_size=1, max_size=8)


@given(DOCUMENTS.filter(any))
def test_cosines_are_those_of_scikit_learn(documents):
    actual = Vocabulary.fit(documents).transform(documents).toarray()
    expected = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(documents).toarray()
    assert actual @ actual.T == pytest.approx(expected @ expected.T, abs=1e-5)


def test_a_new_word_makes_an_item_less_like_the_old_ones():
    vocabulary = Vocabulary.fit([["red", "mug"], ["red", "lamp"], ["mug"]])
    rows = vocabulary.transform([["mug"], ["mug", "zebra", "yak"], ["zebra"], []]).toarray()
    mug, unseen = 1 + np.log(4 / 3), 1 + np.log(4)
    expected = [1, mug / np.sqrt(mug**2 + 2 * unseen**2), 0, 0]
    assert rows @ rows[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Half-Life 2: ÉPISODE", ["half", "life", "2", "épisode"]),
        ("Cafe\u0301 Straße", ["café", "strasse"]),
        ("東京タワー2", ["東", "京", "タ", "ワ", "ー", "2"]),
        ("시네마 천국", ["시네마", "천국"]),
        ("हिन्दी किताब।", ["हिन्दी", "किताब"]),
    ],
)
def test_words_in_any_script(text, expected):
    assert tokenize_words(text) == expected


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        ("Red enamel mug; Garden gloves; USB-C cable 2 m; Café table; Oak shelf", True),
        ("Radiohead; Los Lobos; Björk; Die Ärzte; Miles Davis; Daft Punk; Muse; Beck", True),
        ("Amélie; La Dolce Vita; Alien; Das Boot; Heat; The Thing; Up; Psycho", True),
        ("Rote Tasse; Handschuhe für den Garten; USB Kabel; Regal aus Eiche", False),
        ("Taza roja; Guantes de jardín; Cable USB; Mesa de madera", False),
        ("Tazza rossa; Guanti da giardino; Cavo USB; Tavolo in legno", False),
        ("Rode mok; Houten tafel; Kabel voor de tuin; Lamp", False),
        ("赤いマグカップ; 園芸用手袋; USB cable", False),
        ("Красная кружка; Перчатки; USB", False),
        ("1; 2; 3", True),
    ],
)
def test_the_language_is_detected_from_a_few_titles(texts, english):
    assert is_english(texts.split("; ")) == english
