"""A model's outputs on one fold, as the columns of an export."""

import numpy as np

from matchmark._util.arrays import Array
from matchmark.rec.contracts.metric import Mean, Scored
from matchmark.rec.ranking.request import MISSING_SCORE, Ranking
from matchmark.rec.splitting.folds import Fold
lazy from matchmark.rec.ranking import heap_kernels

Columns = dict[str, Array]


def tabulate_lists(ranking: Ranking, k: int, fold: Fold) -> Columns:
    """A row for each recommended item. A subject's sampled lists are merged by score."""

    rows, ranks = np.nonzero(ranking.items[:, :k] >= 0)
    subjects, items = fold.targets.subjects[rows], ranking.items[rows, ranks]
    scores = ranking.scores[rows, ranks]
    if fold.targets.positives is not None and len(rows):
        _, unique_rows = np.unique(
            subjects.astype(np.int64) * fold.test.n_items + items, return_index=True
        )
        users = fold.targets.users[rows]
        ties = heap_kernels.compute_tie_hash(
            *heap_kernels.generate_tie_keys(
                fold.targets.ranking.tie_seed, users[unique_rows], items[unique_rows]
            )
        )
        order = unique_rows[np.lexsort((~ties, -scores[unique_rows], subjects[unique_rows]))]
        subjects, items, scores = subjects[order], items[order], scores[order]
        ranks = np.arange(len(subjects)) - np.searchsorted(subjects, subjects)
    scores = np.where(scores == MISSING_SCORE, np.nan, scores)
    columns: Columns = {
        "user": subjects,
        "item": items,
        "rank": ranks.astype(np.int32) + 1,
        "score": scores,
    }
    if fold.queries is not None:
        columns |= {"user": fold.queries.users[subjects], "query": subjects + 1}
    return columns


def tabulate_predictions(scored: Scored) -> Columns:
    return {
        "user": scored.users,
        "item": scored.items,
        "rating": scored.unclipped,
        "fallback": scored.fallback.astype(np.int8),
    }


def tabulate_users(means: dict[str, Mean], fold: Fold) -> Columns:
    """A row for each test user, with the mean of the user's terms in each metric."""
    test_users = fold.test.users if fold.queries is None else fold.queries.users[fold.test.users]
    pair_counts = np.bincount(test_users, minlength=(n_users := fold.train.n_users))
    users = np.flatnonzero(pair_counts)
    columns: Columns = {"user": users, "test-pairs": pair_counts[users]}
    for name, mean in means.items():
        counts = np.bincount(mean.users, minlength=n_users)[users]
        totals = np.bincount(mean.users, mean.terms, n_users)[users]
        values = totals / np.where(counts, counts, np.nan)
        columns[name] = np.sqrt(values) if mean.root else values
    return columns
