"""Every bundled plugin passes the checks, and every check detects an injected fault."""

import itertools

import numba
import numpy as np
import pytest

import matchmark as mm
from matchmark import testing
from matchmark.plugin.registry import Registry

BUNDLED = {
    f"{kind} {name}": entry.cls
    for kind in ("model", "metric", "split", "dataset", "ctr", "instance")
    for name, entry in Registry().get_entries(kind).items()
    if entry.origin == "matchmark"
    and not entry.cls.needs_input
    and getattr(entry.cls, "fetch", None) in (None, mm.DataSource.fetch)
}


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_plugin_passes_checks(name):
    testing.check(BUNDLED[name])


class ItemMean(mm.Recommender):
    def fit(self, train, rng):
        self.means = np.bincount(train.items, train.values, train.n_items) / (train.item_counts + 1)

    def predict(self, pairs):
        return self.means[pairs.items]


def fit_seen_only(self, train, rng):
    self.means = np.bincount(train.items, train.values)


def fit_unseeded(self, train, rng):
    self.means = np.random.default_rng().random(train.n_items)


def fit_stateful(self, train, rng):
    self.fits = getattr(self, "fits", 0) + 1
    self.means = np.full(train.n_items, self.fits)


def prune_with_wrong_scores(self):
    return mm.Pruning(np.zeros(30), lambda grid, thresholds: np.full(grid.shape, 99.0))


def get_zero_sparse_scores(self):
    empty = mm.Rows(np.zeros(41, np.int64), np.empty(0, np.int32), np.empty(0))
    return mm.SparseScores(np.zeros(30), empty, empty)


class ErrorRate(mm.RatingMetric):
    higher_is_better = False

    def measure(self, scored):
        return mm.Mean(scored.users, scored.predicted != scored.truth)


class HitRate(mm.ListMetric):
    higher_is_better = True

    def measure(self, lists):
        return lists.hits.mean()


class RandomSplit(mm.Split):
    def test_masks(self, events, rng):
        yield rng.random(len(events)) < 0.5


def make_dataset(seed=0, n_users=40):
    return mm.Dataset("sample", testing.sample_ratings(seed), range(n_users), range(30))


class SampleSource(mm.DataSource):
    def load(self):
        return make_dataset()


def get_rate():
    return 0.5


@numba.extending.overload(get_rate)
def overload_get_rate():
    return lambda: 0.25


class Laplace(mm.CompiledLearner):
    @staticmethod
    def estimate_rates(shows, clicks, settings, rng):
        return (clicks + 1) / (shows + 2)


class WithdrawMaxBudget(mm.AdaptiveInstance):
    def build(self):
        return testing.sample_workload()

    def withdraw(self, remaining, bidding):
        return [remaining.argmax()]


COUNTER = itertools.count()
FAULTS = {}
FAULTS[ItemMean] = {
    "shapes": {"predict": lambda self, pairs: self.means[pairs.items, None]},
    "finite-values": {"predict": lambda self, pairs: np.full(len(pairs), np.inf)},
    "unseen-users-and-items": {"fit": fit_seen_only},
    "same-seed": {"fit": fit_unseeded},
    "refit": {"fit": fit_stateful},
    "batch-independence": {"predict": lambda self, p: self.means[p.items] - p.items.mean()},
    "score-all": {"score_all": lambda self, grid: np.ones(grid.shape)},
    "sparse-scores": {"sparse_scores": get_zero_sparse_scores},
    "pruning": {"pruning": prune_with_wrong_scores},
    "listed": {"listed": lambda self, users: np.zeros((len(users), 2), np.int32)},
    "fold-in": {"fold_in": lambda self, history: self.fit(history, None)},
    "queries": {"score_queries": lambda self, q, items: np.full((len(q), len(items)), len(q))},
    "explain": {"explain": lambda self, user, item: [mm.Reason("like", 1.0, 10**6)]},
}
FAULTS[ErrorRate] = {
    "value": {"measure": lambda self, scored: mm.Mean(scored.users[1:], scored.truth)},
    "same-value": {"measure": lambda self, scored: next(COUNTER)},
    "direction": {"higher_is_better": True},
    "basis": {"basis": lambda self, data: 3},
}
FAULTS[HitRate] = FAULTS[ErrorRate] | {
    "value": {"measure": lambda self, lists: np.inf},
    "direction": {"higher_is_better": False},
}
FAULTS[RandomSplit] = {
    "parts": {"parts": lambda self, events, rng: [mm.Parts(events.values > 1, events.values > 4)]},
    "same-seed": {"test_masks": lambda self, events, rng: [events.users % 7 == next(COUNTER) % 7]},
    "validation": {"test_masks": lambda self, events, rng: [events.users < 9]},
}
FAULTS[SampleSource] = {
    "status": {"status": lambda self: None},
    "sound-data": {"load": lambda self: make_dataset(n_users=39)},
    "same-data": {"load": lambda self: make_dataset(seed=next(COUNTER))},
}
FAULTS[Laplace] = {
    "rates": {"estimate": lambda self, shows, clicks, rng: clicks / (shows + 1e-9) + 0.1},
    "same-seed": {"estimate": lambda self, shows, clicks, rng: 1 / (shows + 1 + next(COUNTER))},
    "compiled-equals-plain": {
        "estimate_rates": staticmethod(numba.njit(lambda s, c, _, rng: s * 0 + get_rate()))
    },
}
FAULTS[WithdrawMaxBudget] = {
    "workload": {"build": lambda self: testing.sample_workload().market},
    "same-input": {"build": lambda self: testing.sample_workload(next(COUNTER))},
    "withdraw": {"withdraw": lambda self, remaining, bidding: [len(bidding)]},
}


@pytest.mark.parametrize("valid_class", FAULTS)
def test_valid_plugin_passes_and_faults_cover_every_check(valid_class):
    assert [*map(testing.check_name, testing.checks_for(valid_class))] == list(FAULTS[valid_class])
    assert {verdict.failure for verdict in testing.verdicts(valid_class)} == {None}


@pytest.mark.parametrize(
    ("valid_class", "name"), [(cls, name) for cls in FAULTS for name in FAULTS[cls]]
)
def test_check_detects_injected_fault(valid_class, name):
    with pytest.raises(testing.CheckFailed, match=f"(?m)^{name}:"):
        testing.check(type("Faulty", (valid_class,), FAULTS[valid_class][name]))


@pytest.mark.parametrize("spec", ["temporal:at=2015-01-01", "last:n=1", "kfold:k=100"])
def test_split_checks_accept_non_default_parameters(spec):
    testing.check(Registry().configure("split", spec).component)
