import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dayzero.lm.trie import Trie

tokens = st.lists(st.integers(0, 3), min_size=1, max_size=5)
sequences = st.lists(tokens, min_size=1, max_size=12)


def get_path(trie, node):
    return [] if node < 0 else [*get_path(trie, trie.parent[node]), node]


def decode_sequences(trie):
    return [trie.token[get_path(trie, node)].tolist() for node in trie.last]


def assert_well_formed(trie):
    nodes = np.arange(len(trie))
    for node in nodes:
        assert np.flatnonzero((nodes <= node) & (node < trie.end)).tolist() == get_path(trie, node)
        assert trie.depth[node] == len(get_path(trie, node)) - 1
    children, rows = trie.get_children(nodes)
    assert sorted(children) == np.flatnonzero(trie.parent >= 0).tolist()
    assert (trie.parent[children] == rows).all()


@given(sequences)
def test_each_distinct_prefix_is_one_node(inputs):
    trie = Trie.from_sequences(inputs)
    assert decode_sequences(trie) == inputs
    assert len(trie) == len({tuple(s[: n + 1]) for s in inputs for n in range(len(s))})
    assert_well_formed(trie)


@given(sequences, sequences, tokens, st.data())
def test_selection_contexts_and_joins_preserve_sequences(first, second, context, data):
    indices = data.draw(st.lists(st.integers(0, len(first) - 1), min_size=1))
    trie = Trie.join(
        [
            Trie.from_sequences(first).select_sequences(np.array(indices)).prepend_context(context),
            Trie.from_sequences(second),
        ]
    )
    assert decode_sequences(trie) == [context + first[index] for index in indices] + second
    assert (~trie.scored).sum() == len(context)
    assert_well_formed(trie)
