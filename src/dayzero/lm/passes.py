"""Forward passes over the nodes of a token trie, in which a node attends only to its path."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from dayzero.data.arrays import Bools, Ints
from dayzero.lm import kernels

_GROUP_SIZE = 32  # nodes that share one block of attention
_EXP_LIMIT = 60  # keeps a sum of exponentials within float32, and can only loosen a bound


class Nodes(NamedTuple):
    """Parallel arrays of trie nodes. A node is identified by its cache slot."""

    slot: Ints
    parent: Ints  # the slot of a node in this run or an earlier one
    token: Ints
    depth: Ints


class Pass(ABC):
    """Runs trie nodes through `network`, with `capacity` cache slots."""

    def __init__(self, network: PreTrainedModel, capacity: int) -> None:
        self.network = network
        self.parent, self.token = np.zeros((2, capacity), dtype=np.int64)

    @torch.inference_mode()
    def run(
        self, nodes: Nodes, rows: Ints, tokens: Ints, layers: Sequence[int] = ()
    ) -> tuple[Tensor, Tensor | None]:
        """Return the log-probability of each of `tokens`, and the hidden states or None.

        Args:
            nodes: The nodes to run. Depth-first order is fastest.
            rows: For each token, the index in `nodes` of the node that it follows. Sorted.
            tokens: The token ids to score.
            layers: The layers whose states are concatenated, as [nodes, width].
        """
        outputs, states = self._forward(nodes, self._build_paths(nodes), layers)
        if not len(rows):
            return outputs.new_empty(0, dtype=torch.float32), states
        is_first = np.diff(rows, prepend=-1) > 0
        outputs = outputs[self._to_tensor(rows[is_first])]
        row_indices = self._to_tensor(np.cumsum(is_first) - 1)
        logits = self._gather_logits(outputs, row_indices, self._to_tensor(tokens))
        return logits - _compute_log_normaliser(self._iterate_logits(outputs))[row_indices], states

    def run_upper_bounds(self, nodes: Nodes, rows: Ints, tokens: Ints) -> Tensor:
        """Like `run` on `nodes`, `rows` and `tokens`, but too high by each node's excess."""
        return self.run(nodes, rows, tokens)[0]

    def compute_excess(self, slots: Ints) -> Tensor:
        """Return by how much `run_upper_bounds` overestimated after each node in `slots`."""
        return torch.zeros(len(slots))

    def _build_paths(self, nodes: Nodes) -> Ints:
        """Return [nodes, depths]: the slots from a root to each node, padded with -1."""
        self.parent[nodes.slot], self.token[nodes.slot] = nodes.parent, nodes.token
        paths, ancestors = np.empty((nodes.depth.max() + 1, len(nodes.slot)), np.int64), nodes.slot
        for depth in reversed(range(len(paths))):
            reached = nodes.depth >= depth
            paths[depth] = np.where(reached, ancestors, -1)
            ancestors = np.where(reached, self.parent[ancestors], ancestors)
        return paths.T

    @abstractmethod
    def _forward(
        self, nodes: Nodes, paths: Ints, layers: Sequence[int]
    ) -> tuple[Tensor, Tensor | None]:
        """Return the input of `_iterate_logits` and the states of `layers`, as [nodes, width]."""

    def _iterate_logits(self, outputs: Tensor) -> Iterable[Tensor]:
        """Return the float32 logits, by vocabulary chunk."""
        return (outputs.float(),)

    def _gather_logits(self, outputs: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        return outputs[rows, tokens].float()

    def _extract_states(self, output: Any, layers: Sequence[int]) -> Tensor:
        """Return [texts, tokens, width], also for a model with several residual streams."""
        states = torch.cat([output.hidden_states[layer] for layer in layers], dim=-1)
        if states.ndim == 3:
            return states
        # Gemma 3n stacks its streams in front, and attends with one. Others stack them by token.
        active = getattr(self.network.config.get_text_config(), "altup_active_idx", None)
        return states.mean(2) if active is None else states[active]

    def _to_tensor(self, array: Ints | Bools) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.network.device)


def _compute_log_normaliser(chunks: Iterable[Tensor]) -> Tensor:
    """Return ln Σ exp(logit) for each row. log_softmax computes it faster than logsumexp."""
    return torch.stack([chunk[:, 0] - chunk.log_softmax(-1)[:, 0] for chunk in chunks]).logsumexp(0)


class _SlotCache(DynamicCache):  # type: ignore[misc]
    """Keys and values in preallocated slots. A group reads only its `read_slots`."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.stores: dict[Hashable, Tensor] = {}  # [capacity, ...]
        # [groups, keys] and [nodes]
        self.read_slots = self.write_slots = torch.empty(0, dtype=torch.long)

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self._extend((layer_idx, 0), key_states), self._extend((layer_idx, 1), value_states)

    def store_rows(self, name: Hashable, rows: Tensor) -> Tensor:
        """Write `rows` to the `write_slots` of the buffer `name`, and return the whole buffer."""
        if name not in self.stores:
            self.stores[name] = rows.new_empty(self.capacity, *rows.shape[1:])
        return self.stores[name].index_copy_(0, self.write_slots, rows[: len(self.write_slots)])

    def _extend(self, name: Hashable, states: Tensor) -> Tensor:
        """Store `states`, [groups, heads, nodes, head width], and return those of `read_slots`."""
        store = self.store_rows(name, states.transpose(1, 2).flatten(0, 1))
        visible: Tensor = store.index_select(0, self.read_slots.flatten()).unflatten(
            0, self.read_slots.shape
        )
        return visible.transpose(1, 2)


class TreePass(Pass):
    """Runs adjacent nodes as one sequence, with an attention mask that admits only ancestors."""

    def __init__(self, network: PreTrainedModel, capacity: int) -> None:
        super().__init__(network, capacity)
        self.cache = _SlotCache(capacity)

    @torch.inference_mode()
    def run_upper_bounds(self, nodes: Nodes, rows: Ints, tokens: Ints) -> Tensor:
        """Normalise over only `tokens` and the first vocabulary chunk, which is the most frequent.

        That saves nearly a third of GPT-2's FLOP at each node whose excess is never needed.
        """
        outputs = self._forward(nodes, self._build_paths(nodes), ())[0][: len(nodes.slot)]
        row_indices, token_ids = self._to_tensor(rows), self._to_tensor(tokens)
        logits = self._gather_logits(outputs, row_indices, token_ids)
        log_sums = _compute_log_normaliser(islice(self._iterate_logits(outputs), 1))
        ratios = (logits - log_sums[row_indices]).clamp(max=_EXP_LIMIT).exp()
        ratios *= token_ids >= kernels.VOCABULARY_CHUNK_SIZE  # The others are in the sums already.
        log_sums += torch.zeros_like(log_sums).index_add_(0, row_indices, ratios).log1p()
        self.cache.store_rows("outputs", outputs)
        self.cache.store_rows("sums", log_sums)
        return logits - log_sums[row_indices]

    @torch.inference_mode()
    def compute_excess(self, slots: Ints) -> Tensor:
        outputs, log_sums = (
            self.cache.stores[n][self._to_tensor(slots)] for n in ("outputs", "sums")
        )
        return _compute_log_normaliser(self._iterate_logits(outputs)) - log_sums

    def _forward(
        self, nodes: Nodes, paths: Ints, layers: Sequence[int]
    ) -> tuple[Tensor, Tensor | None]:
        node_count, dtype = len(paths), self.network.dtype
        # Each copies its paths' keys.
        group_count = max(node_count // max(_GROUP_SIZE, paths.shape[1]), 1)
        rows = np.minimum(
            np.arange(group_count * -(-node_count // group_count)), node_count - 1
        ).reshape(group_count, -1)
        read_slots, columns = _index_group_keys(paths[rows])
        self.cache.read_slots, self.cache.write_slots = (
            self._to_tensor(read_slots),
            self._to_tensor(nodes.slot),
        )
        shape, device = (*rows.shape, read_slots.shape[1]), self.network.device
        mask = torch.full(shape, torch.finfo(dtype).min, dtype=dtype, device=device)
        output = self.network.base_model(
            input_ids=self._to_tensor(nodes.token[rows]),
            position_ids=self._to_tensor(nodes.depth[rows]),
            attention_mask=mask.scatter_(2, self._to_tensor(columns), 0)[:, None],
            cache=self.cache,
            use_cache=True,
            output_hidden_states=bool(layers),
        )
        states = self._extract_states(output, layers).flatten(0, 1)[:node_count] if layers else None
        return output.last_hidden_state.flatten(0, 1), states

    def _iterate_logits(self, outputs: Tensor) -> Iterator[Tensor]:
        head = self.network.get_output_embeddings()
        return map(self._adjust_logits, kernels.iterate_logit_chunks(head, outputs))

    def _gather_logits(self, outputs: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        head = self.network.get_output_embeddings()
        return self._adjust_logits(kernels.gather_logits(head, outputs, rows, tokens))

    def _adjust_logits(self, logits: Tensor) -> Tensor:
        scale, softcap = self._adjustments
        logits = logits if scale == 1 else logits * scale
        return (logits / softcap).tanh() * softcap if softcap else logits

    @cached_property
    def _adjustments(self) -> tuple[float, float | None]:
        """Cohere and Granite scale their logits, and Gemma caps them."""
        config = self.network.config.get_text_config()
        scale = (getattr(config, "logit_scale", 1) or 1) / getattr(config, "logits_scaling", 1)
        return scale, getattr(config, "final_logit_softcapping", None)


def _index_group_keys(paths: Ints) -> tuple[Ints, Ints]:
    """Return each group's slots and each path's columns, for `paths` [groups, nodes, depths]."""
    is_new = paths >= 0
    is_new[:, 1:] &= paths[:, 1:] != paths[:, :-1]  # The rest is shared with the node before.
    counts = is_new.reshape(len(paths), -1).cumsum(axis=1).reshape(paths.shape) - 1
    columns = np.maximum.accumulate(np.where(is_new, counts, 0), axis=1)
    # Padding repeats a root: its slot is initialised, and the mask admits it only once.
    read_slots = np.repeat(paths[:, 0, :1], counts.max() + 1, axis=1)
    read_slots[np.nonzero(is_new)[0], counts[is_new]] = paths[is_new]
    return read_slots, np.where(paths >= 0, columns, columns[:, :, :1])


class PathPass(Pass):
    """Runs each path as a separate sequence, for models that accept no mask and position ids.

    Those are recurrent models, and those that derive positions from the order of the keys.
    """

    def _forward(
        self, nodes: Nodes, paths: Ints, layers: Sequence[int]
    ) -> tuple[Tensor, Tensor | None]:
        results_by_slot: dict[int, list[Tensor]] = {}  # the logits, and the states if requested
        for row in reversed(range(len(paths))):
            path = paths[row, : nodes.depth[row] + 1]
            if path[-1] not in results_by_slot:
                ids = self._to_tensor(self.token[path])[None]
                output = self.network(ids, use_cache=False, output_hidden_states=bool(layers))
                results = [
                    output.logits,
                    *([self._extract_states(output, layers)] if layers else []),
                ]
                for depth in np.flatnonzero(np.isin(path, nodes.slot)):
                    results_by_slot[path[depth]] = [result[0, depth].clone() for result in results]
        logits, *states = map(
            torch.stack, zip(*(results_by_slot[slot] for slot in nodes.slot), strict=True)
        )
        return logits, states[0] if states else None
