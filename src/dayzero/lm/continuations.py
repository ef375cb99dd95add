"""Scoring a catalogue's titles as continuations of users' prompts."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from dayzero.data.arrays import Bools, Floats, Ints
from dayzero.errors import InputError
from dayzero.lm import search
from dayzero.lm.model import LanguageModel
from dayzero.lm.prompts import fill_template
from dayzero.lm.trie import Trie, find_common_prefix
from dayzero.runtime.progress import track_progress

logger = logging.getLogger(__name__)

# A best-first search is faster than a sweep only if it prunes most of the candidates.
_MIN_CANDIDATES_PER_RESULT = 8


class EncodedPrompt(NamedTuple):
    """A `Prompt` whose context is tokenized."""

    context: tuple[int, ...]
    lead: str
    tail: str


class _Task(NamedTuple):
    prompt: EncodedPrompt
    users: list[int]  # who share the prompt
    candidates: Bools  # the union of their candidates
    k: int  # large enough to contain each user's top k


class _CompletedTask(NamedTuple):
    """A task with its scores, kept because all users without a history share one prompt."""

    task: _Task
    scores: Floats

    def covers(self, task: _Task, eligible: Bools, k: int) -> bool:
        """Return whether `scores` is exact for the top `k` of each row of `eligible`."""
        completed = self.task
        if task.prompt != completed.prompt or (task.candidates & ~completed.candidates).any():
            return False
        is_exact = self.scores >= np.sort(self.scores[completed.candidates])[-completed.k :][0]
        return bool(((eligible & is_exact).sum(axis=1) >= eligible.sum(axis=1).clip(max=k)).all())


class Continuations:
    """Scores titles by their log-likelihood after a prompt.

    Args:
        model: The causal language model.
        titles: The title of each item.
        template: The prompt, with the placeholders {history} and {item}.
        separator: The text between two titles of a history.
        start_token: Whether to prepend the model's start token to the context.
    """

    def __init__(
        self,
        model: LanguageModel,
        titles: Sequence[str],
        template: str,
        separator: str = ", ",
        start_token: bool = True,
    ) -> None:
        self.model, self.titles = model, titles
        self.template, self.separator, self.start_token = template, separator, start_token
        self._get_trie = lru_cache(maxsize=4)(self._build_trie)
        self._last_completed: _CompletedTask | None = None

    def compute_scores(self, histories: Sequence[Ints], eligible: Bools, k: int) -> Floats:
        """Return log-likelihoods as [users, titles], with -inf for a title that is not scored.

        Args:
            histories: Each user's liked items, oldest first.
            eligible: [users, titles], the mask of candidates.
            k: The scores of at least each user's top `k` candidates are exact.
        """
        users_by_prompt = defaultdict(list)  # Users with equal prompts share a pass.
        for user, prompt in enumerate(self.encode_prompts(histories)):
            users_by_prompt[prompt].append(user)
        scores = np.full(eligible.shape, -np.inf)
        searched, swept, completed = defaultdict(list), [], self._last_completed
        for prompt, users in users_by_prompt.items():
            candidates = np.asarray(eligible[users].any(axis=0))
            candidate_count = int(candidates.sum())
            max_excluded = candidate_count - int(eligible[users].sum(axis=1).min())
            task = _Task(prompt, users, candidates, k + max_excluded)
            if completed and completed.covers(task, eligible[users], k):
                scores[users] = completed.scores
            elif task.k * _MIN_CANDIDATES_PER_RESULT < candidate_count and candidate_count > 64:
                searched[prompt.lead, prompt.tail].append(task)
            elif candidate_count:
                swept.append(task)
        most_shared = max(
            chain(swept, *searched.values()), key=lambda t: len(t.users), default=None
        )
        with track_progress("Searching", "prompts", sum(map(len, searched.values()))) as bar:
            for tasks in searched.values():
                longest = max(len(task.prompt.context) for task in tasks)
                batch_size = search.compute_search_batch_size(self.model, longest, k)
                for rows in np.array_split(np.arange(len(tasks)), -(-len(tasks) // batch_size)):
                    swept += self._search([tasks[row] for row in rows], scores)
                    bar.update(len(rows))
        if swept:
            self._sweep(swept, scores)
        if most_shared:
            self._last_completed = _CompletedTask(most_shared, scores[most_shared.users[0]].copy())
        return scores

    def _search(self, tasks: list[_Task], scores: Floats) -> list[_Task]:
        """Write the top scores into `scores`. Return the tasks that exceeded the cache capacity."""
        prompts, _, candidates, k = zip(*tasks, strict=True)
        trie, contexts = self._get_trie(*prompts[0][1:]), [prompt.context for prompt in prompts]
        totals, undecided = search.search_top_k(
            self.model, trie, contexts, np.array(candidates), np.array(k)
        )
        for task, row in zip(tasks, totals, strict=True):
            scores[task.users] = row
        remaining = zip(tasks, undecided, strict=True)
        return [task._replace(candidates=titles) for task, titles in remaining if titles.any()]

    def _sweep(self, tasks: list[_Task], scores: Floats) -> None:
        """Write the score of every candidate of `tasks` into `scores`."""
        prefix = find_common_prefix([task.prompt.context for task in tasks])
        tries = [
            self._get_trie(lead, tail)
            .select_sequences(np.flatnonzero(candidates))
            .prepend_context(context[len(prefix) :])
            for (context, lead, tail), _, candidates, _ in tasks
        ]
        forest = Trie.join(tries).prepend_context(prefix)
        with track_progress("Scoring titles", "titles", len(forest.last)) as bar:
            totals = search.sweep(self.model, forest, on_progress=bar.update).totals[forest.last]
        parts = np.split(totals, np.cumsum([len(trie.last) for trie in tries]))
        for task, part in zip(tasks, parts, strict=False):
            scores[np.ix_(np.array(task.users), np.flatnonzero(task.candidates))] = part

    def encode_prompts(
        self, histories: Sequence[Ints], reserved_tokens: int = 0
    ) -> list[EncodedPrompt]:
        """Return each user's prompt, without the earliest titles if it exceeds the context limit.

        Args:
            histories: Each user's liked items, oldest first.
            reserved_tokens: The minimum number of tokens to leave free after the context.
        """
        limit, truncations = self.model.context_limit, []

        def is_within_limit(prompt: EncodedPrompt) -> bool:
            longest = self._get_trie(prompt.lead, prompt.tail).height
            return len(prompt.context) + max(longest, reserved_tokens) <= limit

        def truncate_history(titles: list[str]) -> tuple[EncodedPrompt, int]:
            drop_counts = range(len(titles) + 1)
            dropped = bisect_left(
                drop_counts, True, key=lambda n: is_within_limit(self._encode([titles[n:]])[0])
            )
            if dropped > len(titles):
                raise InputError(
                    f"The prompt and the longest title do not fit in the "
                    f"{limit} tokens that {self.model.name} reads."
                )
            return self._encode([titles[dropped:]])[0], len(titles) - dropped

        history_titles = [[self.titles[item] for item in history[-limit:]] for history in histories]
        prompts = self._encode(history_titles)
        for user, history in enumerate(histories):
            title_count = len(history_titles[user])
            if not is_within_limit(prompts[user]):
                prompts[user], title_count = truncate_history(history_titles[user])
            if title_count < len(history):
                truncations.append((title_count, len(history)))
        if truncations:
            logger.warning(
                "%s reads %d tokens, so the earliest titles were dropped from %s: "
                "it kept the last %d of %d.",
                self.model.name,
                self.model.context_limit,
                "the prompt" if len(histories) == 1 else f"{len(truncations)} prompts, such as one",
                *truncations[0],
            )
        return prompts

    def _encode(self, histories: Sequence[Sequence[str]]) -> list[EncodedPrompt]:
        filled = [fill_template(self.template, titles, self.separator) for titles in histories]
        contexts = self.model.encode([prompt.context for prompt in filled])
        start = (self.model.start_token,)
        return [
            # With nothing before it, a title's first token could not be scored.
            EncodedPrompt((*(start if self.start_token or not tokens else ()), *tokens), lead, tail)
            for tokens, (_, lead, tail) in zip(contexts, filled, strict=True)
        ]

    def _build_trie(self, lead: str, tail: str) -> Trie:
        return Trie.from_sequences(
            self.model.encode_continuations([lead + t + tail for t in self.titles])
        )
