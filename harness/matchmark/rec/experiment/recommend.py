"""`recommend`: the top items for named users, by title, with reasons."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from matchmark._util.arrays import Array
from matchmark._util.csv_files import DictionaryColumn
from matchmark.errors import InputError
from matchmark.execution.session import Session
from matchmark.execution.tasks.task import SharedData, Task
from matchmark.plugin.configure import Configured
from matchmark.rec.contracts.model_outputs import get_reasons
from matchmark.rec.contracts.recommender import Reason, Recommender
from matchmark.rec.data.dataset import Dataset
from matchmark.rec.data.events import Ratings
from matchmark.rec.data.seeds import get_fit_seed, get_tie_seed
from matchmark.rec.evaluation.validation import with_validation
from matchmark.rec.experiment.planning import filter_compatible_models
from matchmark.rec.ranking.fallback import mark_served_users, rank_with_fallback
from matchmark.rec.ranking.request import MISSING_SCORE, RankingConfig, RankingRequest
from matchmark.rec.splitting.folds import compute_data_digest


@dataclass(frozen=True, kw_only=True)
class RecommendConfig:
    """The settings of `recommend`. `options` documents each field."""

    user: list[str]
    all_users: bool
    top: int
    seen: str
    explain: bool


class Recommendation(NamedTuple):
    """One item of one user's list."""

    user: str
    rank: int
    item: str
    title: str
    score: float | None
    """The predicted rating, unclipped; for a model that only ranks, its score."""
    reasons: list[str]


@dataclass(frozen=True, eq=False)
class Recommendations:
    """Many users' lists, as columns."""

    dataset: Dataset
    users: Array
    ranks: Array
    items: Array
    scores: Array
    reasons: list[list[str]]
    """For each row; empty unless they were requested."""

    def __iter__(self) -> Iterator[Recommendation]:
        data, columns = self.dataset, (self.users, self.ranks, self.items, self.scores)
        for row, (user, rank, item, score) in enumerate(zip(*columns, strict=True)):
            yield Recommendation(
                data.user_ids[user],
                int(rank),
                data.item_ids[item],
                data.title(item),
                None if np.isnan(score) else float(score),
                self.reasons[row] if self.reasons else [],
            )

    def to_frame(self) -> pd.DataFrame:
        """A row for each `Recommendation`."""

        columns = {
            name: pd.Index(c.texts).take(c.codes) if isinstance(c, DictionaryColumn) else c
            for name, c in self.columns().items()
        }
        return pd.DataFrame({**columns, "reasons": self.reasons or [[] for _ in self.items]})

    def columns(self) -> dict[str, Array | DictionaryColumn]:
        """The fields of `Recommendation`, less the reasons."""
        data = self.dataset
        return {
            "user": DictionaryColumn(self.users, data.user_ids),
            "rank": self.ranks,
            "item": DictionaryColumn(self.items, data.item_ids),
            "title": DictionaryColumn(self.items, data.titles or data.item_ids),
            "score": self.scores,
        }


def recommend_items(
    model: Configured, dataset: Dataset, config: RecommendConfig, session: Session
) -> Recommendations:
    """Fit on all the ratings, and rank the items for each user."""
    filter_compatible_models([model], dataset, {}, is_named=True)
    if model.component.repeats_only and config.seen != "allow":
        raise InputError(f"{model.spec} scores only items that the user had; add --seen allow")
    requested = (
        range(len(dataset.user_ids))
        if config.all_users
        else _find_user_indexes(dataset, config.user)
    )
    users, all_items = (
        np.array(requested, np.int32),
        np.arange(len(dataset.item_ids), dtype=np.int32),
    )
    ranking_config = RankingConfig(all_items, config.seen == "allow", get_tie_seed(session.seed))
    data = SharedData(compute_data_digest(dataset.events), dataset.ratings.shallow_copy)
    arguments = users, ranking_config, config.top, config.explain, get_fit_seed(session.seed)
    task = Task(model.spec, data, _fit_and_recommend, model.component, *arguments)
    [outcome] = session.execute([task], "Fitting")
    items, scores, reasons = outcome.get_value(model.spec)
    rows, ranks = np.nonzero(is_item := items >= 0)
    scores = np.where(scores == MISSING_SCORE, np.nan, scores)[is_item]
    reason_texts = [[_format_reason(reason, dataset) for reason in row] for row in reasons]
    return Recommendations(dataset, users[rows], ranks + 1, items[is_item], scores, reason_texts)


def _fit_and_recommend(
    ratings: Ratings,
    model: Recommender,
    users: Array,
    ranking_config: RankingConfig,
    top: int,
    explain: bool,
    seed: list[int],
) -> tuple[Array, Array, list[list[Reason]]]:
    train = with_validation(ratings) if model.needs_validation else ratings.shallow_copy()
    model.fit(train, np.random.default_rng(seed))
    request = RankingRequest(ratings, users, ranking_config, top)
    is_served = mark_served_users(model, ratings, ratings, request.users)
    items, scores = rank_with_fallback(model, ratings, request, is_served)
    explained = np.argwhere(items >= 0) if explain else ()
    return (
        items,
        scores,
        [
            get_reasons(model, int(users[r]), int(items[r, c]), ratings.n_items)
            for r, c in explained
        ],
    )


def _find_user_indexes(dataset: Dataset, user_ids: list[str]) -> list[int]:
    index = {user_id: user for user, user_id in enumerate(dataset.user_ids)}
    for user_id in user_ids:
        if user_id not in index:
            examples = ", ".join(dataset.user_ids[:3])
            raise InputError(
                f"{dataset.name} has no user '{user_id}'; its first users are {examples}"
            )
    return [index[user_id] for user_id in dict.fromkeys(user_ids)]


def _format_reason(reason: Reason, dataset: Dataset) -> str:
    subject = reason.text if reason.item is None else f"{reason.text} {dataset.title(reason.item)}"
    return f"{subject}: {reason.weight:+z.2f}"
