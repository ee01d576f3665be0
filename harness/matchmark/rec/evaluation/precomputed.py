"""Models whose predictions were made by another tool, and their audit rates."""

from abc import ABC

import numpy as np

from matchmark._util.arrays import Array, Flags, Indexes, Integers
from matchmark.rec.contracts.metric import Lists, Scored
from matchmark.rec.contracts.recommender import Recommender
from matchmark.rec.data.pairs import Pairs
from matchmark.rec.evaluation.scoring import mark_hits, rank_folds
from matchmark.rec.ranking.fallback import create_fallback_model
from matchmark.rec.splitting.folds import Fold
from matchmark.results.measurements import AuditRates

_MIN_LEAKAGE_SAMPLE = 10


class OutsideModel(Recommender, ABC):
    """Looks up precomputed predictions. It is audited, as its training set is unknown."""

    needs_input = True
    lists_unscored = False
    rows: Pairs
    """Set by `fit`: the pair in each row of its source, with -1 for an id that the data lacks."""
    row_queries: Indexes | None = None
    """Set by `fit` if its source answers queries: the query number of each row."""

    def fold_in(self, history: object) -> None:
        """Ignore `history`: the other tool has had it, so its users get no fallback."""

    def serves(self, users: Indexes) -> Flags:
        return np.isin(users, self.rows.users)


def _encode_pairs(users: Array, items: Array, n_items: int) -> Integers:
    return users.astype(np.int64) * n_items + items


def audit_lists(model: OutsideModel, lists: Lists, fold: Fold) -> AuditRates:
    subjects, items, k = model.rows.users, model.rows.items, lists.items.shape[1]
    known, config, queries = fold.known, fold.targets.ranking, fold.queries
    if queries is not None and model.row_queries is not None:
        indexes = model.row_queries - 1
        is_match = (indexes < len(queries)) & (queries.users.take(indexes, mode="clip") == subjects)
        subjects = np.where(is_match, indexes, -1)
    is_valid = (subjects >= 0) & (items >= 0)
    cells = _encode_pairs(subjects[is_valid], items[is_valid], known.n_items)
    is_excluded = ~np.isin(items[is_valid], config.candidates)
    if not config.allow_seen and queries is not None:
        is_excluded |= queries.is_seen(subjects[is_valid], items[is_valid])
    elif not config.allow_seen:
        seen = _encode_pairs(known.users, known.items, known.n_items)
        is_excluded |= seen[np.searchsorted(seen[:-1], cells)] == cells
    list_subjects = fold.targets.subjects
    is_missing = ~np.isin(list_subjects, subjects) & (fold.count_known_items()[list_subjects] > 0)
    fallback_model = create_fallback_model(fold.train, config.tie_seed, known.n_users)
    fallback = rank_folds(fallback_model, [fold], k)[0].ranking.items
    is_short = (lists.items >= 0).sum(axis=1) < (fallback >= 0).sum(axis=1)
    fallback_hits, max_hits = (
        mark_hits(fallback, fold).hits.sum(),
        lists.n_relevant.clip(max=k).sum(),
    )
    rates = AuditRates(
        missing_users=is_missing.mean(),
        short_lists=(is_short & ~is_missing).mean(),
        unknown_users=(subjects < 0).mean(),
        unknown_items=(items < 0).mean(),
        excluded_items=is_excluded.sum() / len(subjects),
        repeated_items=(np.diff(np.sort(cells)) == 0).sum() / len(subjects),
    )
    if max_hits - fallback_hits >= _MIN_LEAKAGE_SAMPLE:
        rates.hits_gained = (lists.hits.sum() - fallback_hits) / (max_hits - fallback_hits)
    return rates


def audit_predictions(model: OutsideModel, scored: Scored) -> AuditRates:
    rows, n_items = model.rows, scored.train.n_items
    cells = _encode_pairs(rows.users, rows.items, n_items)[rows.items >= 0]
    is_present = np.isin(_encode_pairs(scored.users, scored.items, n_items), cells)
    rates, present = (
        AuditRates(missing_pairs=1 - is_present.mean()),
        scored.select(~scored.fallback),
    )
    mean_error = np.linalg.norm(present.truth - scored.train.mean)
    if len(present.truth) >= _MIN_LEAKAGE_SAMPLE and mean_error:
        rates.error_removed = float(
            1 - np.linalg.norm(present.truth - present.predicted) / mean_error
        )
    return rates
