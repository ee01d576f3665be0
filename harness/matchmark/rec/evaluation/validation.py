"""`train.validation`: the training set, split again for a model's own use."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from matchmark._util.arrays import Flags
from matchmark.errors import InputError
from matchmark.plugin.registry import Registry
from matchmark.plugin.specs import get_spec_name
from matchmark.rec.contracts.metric import ListMetric, Lists, Metric, Scored
from matchmark.rec.contracts.recommender import Recommender, has_fold_in
from matchmark.rec.contracts.split import RandomValidationSplit, Split
from matchmark.rec.data.events import Events, Ratings
from matchmark.rec.data.training_set import TrainingSet
from matchmark.rec.evaluation import scoring
from matchmark.rec.evaluation.query_rounds import get_query_method
from matchmark.rec.splitting.folds import Fold, plan_validation
from matchmark.rec.splitting.targets import FoldConfig


@dataclass(frozen=True, eq=False)
class LazyValidation:
    """See `Validation`. Nothing is split until it is read."""

    _events: Events
    _split: Split
    _config: FoldConfig
    _fold_position: tuple[int, int] | None = None

    @cached_property
    def _fold(self) -> Fold:
        return plan_validation(
            self._events, self._split, self._config, self._fold_position
        ).build_fold()

    @cached_property
    def train(self) -> Ratings:
        return create_training_set(self._fold, self._split.for_validation())

    @property
    def test(self) -> Ratings:
        return self._held_out[0]

    @property
    def history(self) -> Ratings | None:
        return self._held_out[1]

    @property
    def relevant(self) -> Flags:
        return self._held_out[2]

    @cached_property
    def _held_out(self) -> tuple[Ratings, Ratings | None, Flags]:
        """These hold one history for a user, so of queries they hold each user's last."""
        fold = self._fold
        if fold.queries is None:
            return fold.test, fold.history, fold.targets.is_relevant
        last = fold.queries.get_last_queries()
        history = fold.queries.get_histories(last).collapse_pairs()
        is_relevant = fold.targets.is_relevant[np.isin(fold.test.users, last)]
        return fold.queries.get_targets(last), history, is_relevant

    @property
    def allows_seen(self) -> bool:
        return self._config.seen == "allow"

    def score(self, model: Recommender, metric: Metric | str) -> float:
        if isinstance(metric, str):
            metric = _configure_metric(metric)
        outputs: Lists | Scored
        if not isinstance(metric, ListMetric):
            if self.history is not None:
                (model := copy.deepcopy(model)).fold_in(self.history.shallow_copy())
            outputs = scoring.predict_ratings(model, self.test, self._fold)
        elif len(self._fold.targets.users):
            outputs = self.lists(model, metric.k)
        else:
            return math.nan
        return scoring.get_metric_value(
            scoring.compute_metric(get_spec_name(type(metric)), metric, outputs)
        )

    def lists(self, model: Recommender, k: int) -> Lists:
        if not len(self._fold.targets.users):
            raise InputError("the validation data has no relevant item")
        fold = self._fold
        uses_fold_in = fold.queries is not None and get_query_method(model) == "fold_in"
        if has_fold_in(model) and (fold.history is not None or uses_fold_in):
            model = copy.deepcopy(model)  # the caller may continue to train it
            scoring.reveal_history(model, fold)
        [(ranking, _)] = scoring.rank_folds(model, [fold], k, all_scores=False)
        return scoring.mark_hits(ranking.items, fold)


@cache
def _configure_metric(spec: str) -> Metric:
    return Registry().configure("metric", spec).component


def create_training_set(fold: Fold, validation: Split | None) -> Ratings:
    """A new object for each fit, with a validation set if `validation` is given."""
    config = replace(fold.config, negatives=None)  # negative sampling must not change a fit
    events = fold.train.shallow_copy().source_events
    lazy_set = (
        None if validation is None else LazyValidation(events, validation, config, fold.position)
    )
    return TrainingSet.from_ratings(
        fold.train, validation=lazy_set, fold=fold.position, for_validation=fold.for_validation
    )


def with_validation(ratings: Ratings) -> Ratings:
    """`ratings`, with a random fifth as their `validation` unless they have one."""
    if ratings.validation is not None:
        return ratings
    lazy_set = LazyValidation(ratings.source_events, RandomValidationSplit(), FoldConfig())
    return TrainingSet.from_ratings(ratings, validation=lazy_set)
