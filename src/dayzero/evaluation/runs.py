"""Running experiments on the cases. Every run writes the same table of ranked items."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from dayzero.data import schemas
from dayzero.data.ratings import History
from dayzero.engine.bulk import rank_in_blocks
from dayzero.engine.default_steps import select_model_steps
from dayzero.engine.query import ListSteps, RankingQuery
from dayzero.errors import InputError
from dayzero.evaluation import metrics, repeats
from dayzero.evaluation.experiment import Experiment
from dayzero.evaluation.split import Split, Study
from dayzero.runtime.progress import track_progress
from dayzero.runtime.redaction import redact_paths
from dayzero.scorers import fitting, registry
from dayzero.scorers.base import Model
from dayzero.storage.cache import Arrays
from dayzero.storage.checkpoints import map_with_checkpoints
from dayzero.storage.source_code import hash_source

logger = logging.getLogger(__name__)

_TASKS = ("candidates", "lists")


class _Trial(NamedTuple):
    """A run with all its settings fixed, on the test or the development cases of one fold."""

    run: Experiment
    fold_index: int
    is_development: bool = False

    def get_split(self, study: Study) -> Split:
        test = study.test_splits[self.fold_index]
        return test.development if self.is_development else test


def score_runs(runs: Sequence[Experiment], study: Study) -> pd.DataFrame:
    """Return the lists of each of `runs` for the test cases of every fold of `study`.

    The first run of `auto` also predicts next baskets, if the log has repeats.
    """
    trials = []
    for run in runs:
        if not run.whole_lists and not all(split.candidates for split in study.test_splits):
            logger.info("%s is left out: this split samples no candidates for it.", run.label)
        else:
            trials += [_Trial(run, fold_index) for fold_index in range(len(study.test_splits))]
    variants = [
        (setting, value, trial._replace(run=variant))
        for trial in _choose_settings(trials, study)
        for setting, value, variant in _expand_sweep(trial.run, trial.get_split(study))
    ]
    lists_by_trial = dict(_run_trials([trial for _, _, trial in variants], study, "Scoring"))
    tables = [
        lists_by_trial[index].assign(
            run=run.label,
            baseline=run.baseline,
            uses_ratings=run.build_scorer().use_of_ratings != "none",
            varied=setting,
            value=value,
            settings=_format_settings(run),
            fold=study.test_splits[fold_index].fold,
        )
        for index, (setting, value, (run, fold_index, _)) in enumerate(variants)
    ]
    complete_runs = (run for run in runs if not (run.baseline or run.sweep or run.training_users))
    if auto_run := next(
        (run for run in complete_runs if registry.find_builtin_name(run.scorer) == "auto"), None
    ):
        tables += score_next_baskets(auto_run, study)
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else schemas.build_empty_table(schemas.scores)
    )


def score_next_baskets(run: Experiment, study: Study) -> list[pd.DataFrame]:
    """Return the lists of `run` with and without repeats, and those of the baseline.

    There are none unless the log of `study` has repeats with times.
    """
    if not (next_basket_study := repeats.build_next_basket_study(study)):
        return []
    split, scorer = next_basket_study.test_splits[0], run.build_scorer()
    protocol = next_basket_study.protocol.model_copy(update={"repeats": False})
    split_without_repeats = replace(next_basket_study, protocol=protocol).test_splits[0]
    histories, ratings = split.build_histories(), split.select_training_ratings()
    with track_progress("Measuring repeat purchases"):
        model = fitting.fit_scorer(
            scorer, study.catalogue, ratings, study.index, use_cache=True
        ).model
        baseline = repeats.MostBought.from_ratings(ratings)
        variants = {
            run.label + repeats.WITH_REPEATS_SUFFIX: (model, split),
            run.label + repeats.WITHOUT_REPEATS_SUFFIX: (model, split_without_repeats),
            repeats.MOST_BOUGHT_LABEL: (baseline, split),
        }
        return [
            rank_split(variant_model, histories, variant_split).assign(
                task=repeats.NEXT_BASKET_TASK,
                run=label,
                baseline=variant_model is baseline,
                uses_ratings=True,
                varied="",
                value="",
                settings="{}" if variant_model is baseline else _format_settings(run),
                fold=split.fold,
            )
            for label, (variant_model, variant_split) in variants.items()
        ]


def _format_settings(run: Experiment) -> str:
    return json.dumps({"scorer": run.scorer, **redact_paths(run.settings)}, ensure_ascii=False)


def _expand_sweep(run: Experiment, split: Split) -> Iterator[tuple[str, str, Experiment]]:
    """Yield the swept setting, the label of each of its values, and `run` with that value."""
    if not run.sweep:
        yield "", "", run
    for setting, values in run.sweep.items():
        if setting == "training_users":
            total = len(split.select_training_ratings().user_ids)
            values = sorted({total if count == "all" else min(count, total) for count in values})
        names = [str(name) for name in redact_paths(values, setting)]
        for number, (name, value) in enumerate(zip(names, values, strict=True), start=1):
            label = f"{name} ({number})" if names.count(name) > 1 else name
            yield setting, label, run.apply_overrides({setting: value})


def _choose_settings(trials: list[_Trial], study: Study) -> Iterator[_Trial]:
    """Yield each trial with the settings that score best on its fold's development cases."""
    grids = [
        [dict(zip(run.choose, values, strict=True)) for values in product(*run.choose.values())]
        for run, _, _ in trials
    ]
    parent_indices, grid_trials = [], []
    for index, ((run, fold_index, _), grid) in enumerate(zip(trials, grids, strict=True)):
        development = study.test_splits[fold_index].development
        if len(grid) > 1 and not development.user_ids:
            if not study.protocol.development_share:
                raise InputError(
                    "Choosing settings needs development cases: raise development_share."
                )
            logger.warning(
                "There are too few ratings to choose on, so %s takes %s.", run.label, grid[0]
            )
            del grid[1:]
        if len(grid) > 1:
            # Whole lists from a language model are too slow to compute for each grid point.
            is_sampled = run.build_scorer().costly and development.candidates is not None
            template = run.model_copy(update={"whole_lists": not is_sampled})
            grid_trials += [
                _Trial(template.apply_overrides(point), fold_index, True) for point in grid
            ]
            parent_indices += [index] * len(grid)
    scores = np.zeros(len(grid_trials))
    for index, lists in _run_trials(grid_trials, study, "Choosing settings"):
        trial = grid_trials[index]
        metric = f"nDCG@{study.protocol.k}" if trial.run.whole_lists else "MAP@1"
        scores[index] = metrics.compute_user_metrics(lists, trial.get_split(study))[metric].mean()
    for index, (trial, grid) in enumerate(zip(trials, grids, strict=True)):
        best = grid[np.argmax(scores[np.equal(parent_indices, index)]) if len(grid) > 1 else 0]
        if len(grid) > 1:
            logger.info("Chosen for %s on development cases: %s", trial.run.label, best)
        yield trial._replace(run=trial.run.apply_overrides(best))


def _run_trials(
    trials: list[_Trial], study: Study, label: str
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Yield each trial's index and lists. Workers take whole trials, or a costly trial's users.

    An external scorer runs in this process with no checkpoint, since its dependencies are unknown.
    """

    def build_cache_key(trial: _Trial) -> object:
        run = trial.run
        conditions = run.model_dump(exclude={"label", "settings", "choose", "sweep", "baseline"})
        split_key = study.fingerprint, trial.fold_index, trial.is_development
        return (
            hash_source(__name__),
            conditions,
            fitting.describe_scorer_dependencies(run.build_scorer()),
            split_key,
        )

    job = partial(_run_trial, study)
    # None marks an external scorer.
    costs = [trial.run.builtin_class and trial.run.builtin_class.costly for trial in trials]
    with track_progress(label, "runs", len(trials)) as bar:
        for is_costly in (None, False, True):
            indices = [index for index, cost in enumerate(costs) if cost is is_costly]
            group = [trials[index] for index in indices]
            results: Iterator[Arrays] = map(job, group)
            if is_costly is not None:
                results = map_with_checkpoints(
                    job, group, list(map(build_cache_key, group)), in_process=is_costly
                )
            for index, arrays in zip(indices, results, strict=True):
                bar.update()
                yield index, _build_table(arrays, trials[index].get_split(study))


def _run_trial(study: Study, trial: _Trial) -> Arrays:
    run, split = trial.run, trial.get_split(study)
    ratings = split.select_training_ratings(run.training_users, run.train_on_prompts)
    # Among the short prompts, every complete history would count as an outlier.
    fitted = fitting.fit_scorer(
        run.build_scorer(),
        study.catalogue,
        ratings,
        study.index,
        limit_influence=not run.train_on_prompts,
    )
    histories = split.build_histories(run.history_length)
    if run.borrowed_history:
        histories = [*histories[1:], histories[0]]
    steps = select_model_steps(fitted)
    return _rank_tasks(fitted.model, histories, split, run.whole_lists, steps)


def rank_split(
    model: Model, histories: Sequence[History], split: Split, whole_lists: bool = True
) -> pd.DataFrame:
    """Return the table of ranked items of a fitted model.

    Args:
        model: The model.
        histories: The query history of each user of `split`.
        split: The users, their sampled candidates and the item pool.
        whole_lists: Whether to rank the whole pool as well as the sampled candidates.
    """
    return _build_table(_rank_tasks(model, histories, split, whole_lists), split)


def _rank_tasks(
    model: Model,
    histories: Sequence[History],
    split: Split,
    whole_lists: bool,
    steps: ListSteps = ListSteps.NONE,
) -> Arrays:
    catalogue, protocol = split.study.catalogue, split.study.protocol
    model = model.with_repeats() if protocol.repeats else model
    # Every run excludes the same items, whichever histories it receives.
    seen = [history.barred(protocol.repeats) for history in split.build_histories()]
    queries = {}
    if candidates := split.candidates:
        queries["candidates"] = RankingQuery(histories, len(candidates[0]), None, candidates, seen)
    if whole_lists:
        queries["lists"] = RankingQuery(histories, protocol.k, split.pool, None, seen, steps=steps)
    results = [rank_in_blocks(model, catalogue, query) for query in queries.values()]
    tasks = [_TASKS.index(task) for task in queries]
    return {
        "task": np.repeat(tasks, [len(lists.item) for lists in results]),
        "user": np.concatenate([lists.user for lists in results]),
        "rank": np.concatenate([lists.rank for lists in results]),
        "item": np.concatenate([lists.item for lists in results]),
        "score": np.concatenate([lists.score for lists in results]),
    }


def _build_table(arrays: Arrays, split: Split) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "task": pd.array(_TASKS, dtype="str").take(arrays["task"]),
            "user_id": pd.array(split.user_ids, dtype="str").take(arrays["user"]),
            "rank": arrays["rank"],
            "item_id": split.study.catalogue.cells["item_id"].take(arrays["item"]),
            "score": arrays["score"],
        }
    )
