"""Exact log-likelihoods of a trie's sequences: of all by a sweep, or of the top k by a search."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from dayzero.data.arrays import Bools, Floats, Ints, enumerate_within_groups
from dayzero.errors import InputError
from dayzero.lm.model import LanguageModel, retry_on_cpu
from dayzero.lm.passes import Nodes, Pass
from dayzero.lm.trie import Trie

# Nodes per search step, on a CPU and on a GPU: (per prompt, minimum in total). A larger step runs
# more nodes needlessly, and a smaller one is bound by memory bandwidth.
_SEARCH_STEP_SIZES = ((24, 64), (80, 512))
_TYPICAL_SEARCH_NODES = 500  # nodes
# While one thread updates its frontier on the host, the GPU runs the nodes of another.
_GPU_THREAD_COUNT, _PROMPTS_PER_THREAD = 2, 32
_MAX_PROMPTS = 4096


class SweepResult(NamedTuple):
    """The outputs of `sweep`."""

    totals: Floats  # [nodes], the summed log-probability of the scored tokens down to each node
    states: Floats  # [state nodes, width], with the layers concatenated


@retry_on_cpu
def sweep(
    model: LanguageModel,
    trie: Trie,
    state_nodes: Ints | None = None,
    layers: Sequence[int] = (),
    on_progress: Callable[[int], object] = lambda sequences: None,
) -> SweepResult:
    """Run every node in depth-first order, which caches only one path at a time.

    Args:
        model: The causal language model.
        trie: The sequences, including their contexts.
        state_nodes: The nodes whose hidden states are returned.
        layers: The layers of those states.
        on_progress: Called after each step with the number of sequences that it finished.
    """
    state_nodes = np.arange(0) if state_nodes is None else state_nodes
    unique_state_nodes, ends = np.unique(state_nodes), np.sort(trie.last)
    must_run = trie.has_children.copy()  # A leaf predicts nothing.
    must_run[unique_state_nodes] = True
    pending = np.flatnonzero(must_run)
    # -1 for a free slot
    node_by_slot = np.full(min(model.step_size, len(pending)) + trie.height, -1)
    runner = model.pass_type(model.network, len(node_by_slot))
    slot = np.zeros(len(trie), dtype=np.int64)
    totals, states = np.zeros(len(trie)), []
    for nodes in _split_into_steps(pending, model.step_size):
        slot[nodes] = np.flatnonzero((node_by_slot < 0) | (trie.end[node_by_slot] <= nodes[0]))[
            : len(nodes)
        ]
        node_by_slot[slot[nodes]] = nodes
        children, rows = trie.get_children(nodes)
        children, rows = children[trie.scored[children]], rows[trie.scored[children]]
        batch = Nodes(slot[nodes], slot[trie.parent[nodes]], trie.token[nodes], trie.depth[nodes])
        values, hidden = runner.run(batch, rows, trie.token[children], layers)
        totals[children] = _to_finite_array(values, model)
        if hidden is not None:
            states.append(
                hidden[torch.from_numpy(np.isin(nodes, unique_state_nodes))].float().cpu().numpy()
            )
        on_progress(int(np.diff(np.searchsorted(ends, [nodes[0], nodes[-1] + 1]))[0]))
    by_depth = np.argsort(trie.depth, kind="stable")
    for level in np.split(by_depth, np.flatnonzero(np.diff(trie.depth[by_depth])) + 1)[1:]:
        totals[level] += totals[trie.parent[level]]
    return SweepResult(
        totals,
        np.concatenate(states or [np.empty((0, 0))])[
            np.searchsorted(unique_state_nodes, state_nodes)
        ],
    )


def compute_search_batch_size(model: LanguageModel, context_length: int, k: int) -> int:
    """Return how many searches fit in the key-value cache together.

    Args:
        model: The causal language model.
        context_length: The token count of the longest prompt.
        k: The number of results for each prompt.
    """
    return min(
        max(model.cache_capacity // (context_length + _TYPICAL_SEARCH_NODES + 8 * k), 1),
        _MAX_PROMPTS,
    )


class _Frontier(NamedTuple):
    """Parallel arrays of nodes that are scored, and whose children are not yet."""

    prompt: Ints
    node: Ints
    total: Floats
    parent: Ints  # the parent's slot

    def select(self, rows: Ints | Bools) -> _Frontier:
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        return _Frontier._make(column[indices] for column in self)

    def prune(self, thresholds: Floats) -> _Frontier:
        return self.select(self.total >= thresholds[self.prompt])

    def concatenate(self, other: _Frontier) -> _Frontier:
        return _Frontier._make(map(np.concatenate, zip(self, other, strict=True)))

    def compute_cutoffs(self, step_size: Ints, thresholds: Floats) -> Floats:
        """Return each prompt's `step_size`-th highest total, or its threshold if it has no more."""
        totals = self.total[np.argsort(self.prompt.astype(np.uint16), kind="stable")]
        boundaries = np.bincount(self.prompt, minlength=len(step_size)).cumsum()[:-1]
        groups = zip(
            np.split(totals, boundaries), step_size.tolist(), thresholds.tolist(), strict=True
        )
        return np.array(
            [np.partition(t, -n)[-n] if len(t) > n else threshold for t, n, threshold in groups]
        )


@retry_on_cpu
def search_top_k(
    model: LanguageModel, trie: Trie, contexts: Sequence[Sequence[int]], eligible: Bools, k: Ints
) -> tuple[Floats, Bools]:
    """Return the exact top `k` sequences after each context, by best-first branch and bound.

    A sum of log-probabilities never increases along a sequence. So once k sequences are finished,
    any branch below the k-th is pruned.

    Both results are [prompts, sequences]. The first holds log-likelihoods, or -inf for a pruned
    sequence. The second marks the sequences that were undecided when the cache filled up.

    Args:
        model: The causal language model.
        trie: The sequences, without a context.
        contexts: The token ids of each prompt.
        eligible: [prompts, sequences], the mask of candidates.
        k: [prompts], the number of results.
    """
    thread_count = (
        min(_GPU_THREAD_COUNT, -(-len(contexts) // _PROMPTS_PER_THREAD)) if model.on_gpu else 1
    )
    if thread_count == 1:
        return _search_batch(model, trie, contexts, eligible, k, model.cache_capacity)

    def search_rows(rows: Ints) -> tuple[Floats, Bools]:
        thread_contexts = [contexts[row] for row in rows.tolist()]
        capacity = model.cache_capacity // thread_count
        return _search_batch(model, trie, thread_contexts, eligible[rows], k[rows], capacity)

    with ThreadPoolExecutor(thread_count) as threads:
        results = list(
            threads.map(search_rows, np.array_split(np.arange(len(contexts)), thread_count))
        )
    totals, undecided = zip(*results, strict=True)
    return np.vstack(totals), np.vstack(undecided)


def _search_batch(
    model: LanguageModel,
    trie: Trie,
    contexts: Sequence[Sequence[int]],
    eligible: Bools,
    k: Ints,
    capacity: int,
) -> tuple[Floats, Bools]:
    """Search on one thread. New nodes stay in `bounded` with upper bounds, and most are pruned."""
    context_trie = Trie.from_sequences([list(context) for context in contexts])
    capacity = len(context_trie) + min(len(contexts) * len(trie), capacity)
    runner, slot_count = model.pass_type(model.network, capacity), len(context_trie)
    # In depth-first order the sequences under a node are a range, and so is their count.
    order = np.argsort(trie.last, kind="stable")
    sequences_before = np.searchsorted(trie.last[order], np.arange(len(trie) + 1))
    counts = np.pad(eligible[:, order].cumsum(axis=1, dtype=np.int32), ((0, 0), (1, 0)))
    ends_sequence = np.diff(sequences_before) > 0
    totals = np.full((len(contexts), len(trie)), -np.inf)
    # The top k scores so far, ascending. Rows with a smaller k are padded with +inf.
    top_scores = np.where(np.arange(k.max()) < k[:, None], -np.inf, np.inf)
    per_prompt, min_total = _SEARCH_STEP_SIZES[model.on_gpu]

    exact = _score_first_tokens(model, runner, trie, context_trie)
    frontier = bounded = exact.select(np.arange(0))
    while True:
        exact = exact.prune(top_scores[:, 0])
        totals[exact.prompt, exact.node] = exact.total
        start_count, node_count, subtree_count = (
            counts[exact.prompt, sequences_before[node]]
            for node in (exact.node, exact.node + 1, trie.end[exact.node])
        )
        top_scores = _merge_top_scores(
            top_scores,
            exact.select(np.repeat(np.arange(len(start_count)), node_count - start_count)),
        )
        thresholds = top_scores[:, 0]
        frontier = frontier.concatenate(exact.select(subtree_count > node_count))
        bounded = bounded.prune(thresholds)
        frontier = frontier.prune(thresholds)
        active_count = int(np.count_nonzero(np.bincount(frontier.prompt)))
        if not active_count and not len(bounded.node):
            return totals[:, trie.last], np.zeros_like(eligible)
        step_size = np.maximum(
            max(per_prompt, min_total // max(active_count, 1)), np.minimum(k // 2, 160)
        )
        cutoffs = frontier.compute_cutoffs(step_size, thresholds)
        is_selected = frontier.total >= cutoffs[frontier.prompt]
        if slot_count + is_selected.sum() > capacity:
            deltas = np.zeros((len(k), len(order) + 1), np.int32)
            pending = frontier.concatenate(bounded)
            np.add.at(deltas, (pending.prompt, sequences_before[pending.node]), 1)
            np.add.at(deltas, (pending.prompt, sequences_before[trie.end[pending.node]]), -1)
            is_pending = (deltas.cumsum(axis=1) > 0)[:, np.argsort(order)]
            return totals[:, trie.last], eligible & is_pending
        if is_selected.any():
            selected, frontier = frontier.select(is_selected), frontier.select(~is_selected)
            selected = selected.select(np.lexsort((selected.node, selected.prompt)))
            slots = slot_count + np.arange(len(selected.node))
            slot_count = slot_count + len(selected.node)
            depths = (
                context_trie.depth[context_trie.last[selected.prompt]]
                + 1
                + trie.depth[selected.node]
            )
            children, rows = trie.get_children(selected.node)
            batch = Nodes(slots, selected.parent, trie.token[selected.node], depths)
            values = _to_finite_array(
                runner.run_upper_bounds(batch, rows, trie.token[children]), model
            )
            expanded = _Frontier(
                selected.prompt[rows], children, selected.total[rows] + values, slots[rows]
            )
            bounded = bounded.concatenate(expanded.prune(thresholds))
        # A node and its siblings get exact totals if it ends a sequence or could run next.
        cutoffs = frontier.compute_cutoffs(step_size, thresholds)
        needs_exact = np.zeros(slot_count, bool)
        is_due = ends_sequence[bounded.node] | (bounded.total >= cutoffs[bounded.prompt])
        needs_exact[bounded.parent[is_due]] = True
        exact = bounded.select(needs_exact[bounded.parent])
        bounded = bounded.select(~needs_exact[bounded.parent])
        if len(slots := np.flatnonzero(needs_exact)):
            excess = np.zeros(slot_count)
            excess[slots] = _to_finite_array(runner.compute_excess(slots), model)
            exact = exact._replace(total=exact.total - excess[exact.parent])


def _score_first_tokens(
    model: LanguageModel, runner: Pass, trie: Trie, context_trie: Trie
) -> _Frontier:
    """Run the contexts, with node numbers as slots, and score the roots of `trie` after each."""
    roots, order, values = np.flatnonzero(trie.parent < 0), np.argsort(context_trie.last), []
    for nodes in _split_into_steps(np.arange(len(context_trie)), model.step_size):
        rows = np.sort(context_trie.last[np.isin(context_trie.last, nodes)]) - nodes[0]
        batch = Nodes(
            nodes, context_trie.parent[nodes], context_trie.token[nodes], context_trie.depth[nodes]
        )
        scored = runner.run(batch, rows.repeat(len(roots)), np.tile(trie.token[roots], len(rows)))
        values.append(_to_finite_array(scored[0], model))
    prompt = order.repeat(len(roots))
    totals = np.concatenate(values, dtype=float)
    return _Frontier(prompt, np.tile(roots, len(order)), totals, context_trie.last[prompt])


def _merge_top_scores(top_scores: Floats, ended: _Frontier) -> Floats:
    """Return each row's highest values among `top_scores` and the totals of `ended`."""
    ended = ended.select(np.argsort(ended.prompt, kind="stable"))
    columns = enumerate_within_groups(ended.prompt)
    new_scores = np.full((len(top_scores), columns.max(initial=-1) + 1), -np.inf)
    new_scores[ended.prompt, columns] = ended.total
    return np.sort(np.hstack([top_scores, new_scores]), axis=1)[:, -top_scores.shape[1] :]


def _split_into_steps(nodes: Ints, max_size: int) -> Iterator[Ints]:
    return iter(np.array_split(nodes, -(-len(nodes) // max_size)))


def _to_finite_array(values: torch.Tensor, model: LanguageModel) -> Floats:
    array: Floats = values.cpu().numpy()
    if not np.isfinite(array).all():
        raise InputError(f"The model {model.name!r} gave a score that is not finite.")
    return array
