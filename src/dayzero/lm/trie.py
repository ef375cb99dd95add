"""A prefix tree of token sequences, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np

from dayzero.data.arrays import Bools, Ints


def find_common_prefix(sequences: Sequence[Sequence[int]]) -> list[int]:
    """Return the longest common prefix of `sequences`."""
    columns = zip(*sequences, strict=False)
    return [
        tokens_at_position[0]
        for tokens_at_position in takewhile(lambda tokens: len(set(tokens)) == 1, columns)
    ]


@dataclass(frozen=True)
class Trie:
    """Nodes are numbered depth first, so the subtree of node n is the range n to `end[n]`."""

    token: Ints
    parent: Ints  # -1 for a root
    depth: Ints
    end: Ints
    scored: Bools  # whether the node's token counts towards a score, or is only context
    last: Ints  # the node at which each sequence ends

    @classmethod
    def from_sequences(cls, sequences: Sequence[list[int]]) -> Self:
        """Build the trie of the non-empty token `sequences`."""
        token: list[int] = []
        parent: list[int] = []
        depth: list[int] = []
        last = np.empty(len(sequences), dtype=np.int64)
        path: list[int] = []
        for index in sorted(range(len(sequences)), key=lambda index: sequences[index]):
            sequence, prefix_length = sequences[index], 0
            while (
                prefix_length < min(len(path), len(sequence))
                and token[path[prefix_length]] == sequence[prefix_length]
            ):
                prefix_length += 1
            del path[prefix_length:]
            for value in sequence[prefix_length:]:
                parent.append(path[-1] if path else -1)
                depth.append(len(path))
                path.append(len(token))
                token.append(value)
            last[index] = path[-1]
        end = list(range(1, len(token) + 1))
        for node in reversed(range(len(token))):
            if parent[node] >= 0:
                end[parent[node]] = max(end[parent[node]], end[node])
        scored = np.ones(len(token), dtype=bool)
        return cls(np.array(token), np.array(parent), np.array(depth), np.array(end), scored, last)

    @classmethod
    def join(cls, tries: Sequence[Self]) -> Self:
        """Return the forest of `tries`, with their sequences in the same order."""
        offsets = np.cumsum([0, *map(len, tries)])
        offset_tries = list(zip(tries, offsets, strict=False))
        return cls(
            np.concatenate([trie.token for trie in tries]),
            np.concatenate(
                [np.where(t.parent < 0, -1, t.parent + offset) for t, offset in offset_tries]
            ),
            np.concatenate([trie.depth for trie in tries]),
            np.concatenate([trie.end + offset for trie, offset in offset_tries]),
            np.concatenate([trie.scored for trie in tries]),
            np.concatenate([trie.last + offset for trie, offset in offset_tries]),
        )

    def prepend_context(self, context: Sequence[int]) -> Self:
        """Return the trie with the unscored tokens `context` before every sequence."""
        n = len(context)
        return type(self)(
            np.concatenate([np.array(context, dtype=np.int64), self.token]),
            np.concatenate([np.arange(n) - 1, self.parent + n]),
            np.concatenate([np.arange(n), self.depth + n]),
            np.concatenate([np.full(n, len(self) + n), self.end + n]),
            np.concatenate([np.zeros(n, dtype=bool), self.scored]),
            self.last + n,
        )

    def select_sequences(self, indices: Ints) -> Self:
        """Return the trie of the sequences at `indices`, in that order."""
        end_counts = np.concatenate([[0], np.bincount(self.last[indices], minlength=len(self))])
        cumulative_ends = end_counts.cumsum()  # sequences that end before each node
        is_selected = cumulative_ends[self.end] > cumulative_ends[:-1]
        # selected nodes before each node
        new_numbers = np.concatenate([[0], np.cumsum(is_selected)])
        parent = np.where(self.parent < 0, -1, new_numbers[self.parent])
        return type(self)(
            self.token[is_selected],
            parent[is_selected],
            self.depth[is_selected],
            new_numbers[self.end[is_selected]],
            self.scored[is_selected],
            new_numbers[self.last[indices]],
        )

    def restrict_scoring(self, nodes: Ints, lengths: Ints) -> Self:
        """Return a copy that scores only the last `lengths` tokens of the paths to `nodes`."""
        scored = np.zeros(len(self), dtype=bool)
        while (is_active := lengths > 0).any():
            scored[nodes[is_active]] = True
            nodes, lengths = self.parent[nodes[is_active]], lengths[is_active] - 1
        return replace(self, scored=scored)

    def __len__(self) -> int:
        return len(self.token)

    @cached_property
    def has_children(self) -> Bools:
        """The mask of internal nodes."""
        return self.end > np.arange(len(self)) + 1

    @cached_property
    def height(self) -> int:
        """The length of the longest sequence."""
        return int(self.depth.max()) + 1

    def get_children(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Return all children of `nodes`, and for each the index of its parent in `nodes`."""
        by_parent, parents = self._by_parent
        first = np.searchsorted(parents, nodes)
        counts = np.searchsorted(parents, nodes, side="right") - first
        rows = np.repeat(np.arange(len(nodes)), counts)
        return by_parent[np.arange(len(rows)) + (first - np.cumsum(counts) + counts)[rows]], rows

    @cached_property
    def _by_parent(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.parent, kind="stable")
        return order, self.parent[order]
