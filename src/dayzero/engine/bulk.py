"""Lists for many users: in blocks, over workers, and resumably where a language model runs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain

import numpy as np

from dayzero.data.catalogue import Catalogue
from dayzero.engine.query import RankingQuery
from dayzero.engine.ranking import rank_block
from dayzero.postprocess.base import RankedItems
from dayzero.runtime.progress import track_progress
from dayzero.runtime.threads import map_in_threads
from dayzero.runtime.workers import map_in_parallel
from dayzero.scorers.base import Model
from dayzero.scorers.likelihood.base import PromptedModel
from dayzero.storage.cache import Arrays
from dayzero.storage.checkpoints import map_with_checkpoints
from dayzero.storage.serialization import compute_fingerprint
from dayzero.storage.source_code import hash_source

_MAX_BLOCK_CELLS = 2_000_000  # of [users, items]
# Users in a block. With a language model, an interruption loses at most one block.
BLOCK_SIZE, LM_BLOCK_SIZE, _GPU_BLOCK_SIZE = 512, 48, 256
_BLOCKS_PER_TASK = 4  # that a worker ranks on its threads


def rank_in_blocks(model: Model, catalogue: Catalogue, query: RankingQuery) -> RankedItems:
    """Return what `rank` would for `model`, `catalogue` and `query`, in bounded memory."""
    user_count, block_size = len(query.histories), BLOCK_SIZE
    if isinstance(model, PromptedModel):
        block_size = _GPU_BLOCK_SIZE if model.weights and model.on_gpu else LM_BLOCK_SIZE
    block_size = max(1, min(_MAX_BLOCK_CELLS // len(catalogue), block_size))
    if 0 < user_count <= block_size:
        return rank_block(model, catalogue, query)
    starts = range(0, user_count, block_size)
    blocks = [query.select_users(slice(start, start + block_size)) for start in starts]
    if isinstance(model, PromptedModel):
        results = _rank_resumably(model, catalogue, blocks)
    elif model.ranks_on_threads and user_count:
        model.score(query.histories[:1])  # fills its caches before the threads start
        tasks = list(batched(blocks, _BLOCKS_PER_TASK, strict=False))
        results = chain.from_iterable(
            map_in_parallel(partial(_rank_on_threads, model, catalogue), tasks)
        )
    else:
        results = map_in_parallel(partial(rank_block, model, catalogue), blocks)
    parts = [RankedItems(np.arange(0), np.arange(0), np.arange(0), np.zeros(0))]
    with track_progress("Ranking", "users", user_count) as progress_bar:
        for lists, start, block in zip(results, starts, blocks, strict=True):
            parts.append(RankedItems(lists.user + start, lists.rank, lists.item, lists.score))
            progress_bar.update(len(block.histories))
    return RankedItems(*map(np.concatenate, zip(*parts, strict=True)))


def _rank_on_threads(
    model: Model, catalogue: Catalogue, blocks: Sequence[RankingQuery]
) -> list[RankedItems]:
    return list(map_in_threads(partial(rank_block, model, catalogue), blocks))


def _rank_resumably(
    model: PromptedModel, catalogue: Catalogue, blocks: list[RankingQuery]
) -> Iterator[RankedItems]:
    code_hash = hash_source(__name__, type(model).__module__)
    data_hash = compute_fingerprint([model, catalogue.keys, catalogue.groups])
    keys = [
        (code_hash, model.weights.revision, data_hash, compute_fingerprint(block))
        for block in blocks
    ]
    job = partial(_rank_to_arrays, model, catalogue)
    for arrays in map_with_checkpoints(job, blocks, keys, 1 if model.on_gpu else None):
        yield RankedItems(**arrays)


def _rank_to_arrays(model: Model, catalogue: Catalogue, query: RankingQuery) -> Arrays:
    return rank_block(model, catalogue, query)._asdict()
