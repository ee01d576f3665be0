import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from matchmark.rec.contracts.metric import Scored
from matchmark.results.analysis import statistics, student
from matchmark_protocols.rating_error import Rmse
from matchmark_protocols.zero_one import Auc

N_USERS = 500


def sum_by_user(mean):
    totals = np.bincount(mean.users, mean.terms, N_USERS)
    return statistics.GroupSums(totals, np.bincount(mean.users, minlength=N_USERS), mean.root)


def compute_estimate(bootstrap, mean):
    value = mean.terms.mean()
    return bootstrap.estimate(np.sqrt(value) if mean.root else value, [sum_by_user(mean)])


def draw_users(rng):
    """Users differ in activity and in bias."""
    users = np.repeat(np.arange(N_USERS), rng.geometric(1 / 12, N_USERS))
    return users, rng.normal(0, 0.6, N_USERS)[users]


def make_scored(users, truth, predicted):
    return Scored(users, users, truth, predicted, predicted, truth < 0, 0.5, None)


@pytest.mark.parametrize(
    ("metric", "true_value"),
    # The error is N(0, 1), so the RMSE is 1 and the AUC is Phi(1 / sqrt(2)).
    [(Rmse(), 1.0), (Auc(), 0.760250)],
    ids=["rmse", "auc"],
)
def test_intervals_have_nominal_coverage(metric, true_value):
    rng = np.random.default_rng(0)
    bootstrap, covered = statistics.Bootstrap(rng), []
    for _ in range(1000):
        users, bias = draw_users(rng)
        truth = rng.integers(2, size=len(users)).astype(float)
        mean = metric.measure(
            make_scored(users, truth, truth + bias + rng.normal(0, 0.8, len(users)))
        )
        low, high = statistics.compute_interval(compute_estimate(bootstrap, mean))
        covered.append(low <= true_value <= high)
    print(f"coverage {np.mean(covered):.1%}")
    assert 0.92 <= np.mean(covered) <= 0.98


@given(st.just(0.0) | st.floats(1e-3, 1e4), st.floats(1, 1e5))
def test_student_survival_matches_scipy(t, degrees):
    assert student.compute_survival(t, degrees) == pytest.approx(
        stats.t.sf(t, degrees), rel=1e-7, abs=1e-300
    )


@given(st.floats(0.6, 1 - 1e-7), st.floats(1, 1e5))
def test_student_quantile_matches_scipy(probability, degrees):
    expected = stats.t.ppf(probability, degrees)
    assert student.compute_quantile(probability, degrees) == pytest.approx(expected, rel=1e-7)


def test_holm_matches_worked_example():
    adjusted = statistics.adjust_holm(np.array([0.01, 0.04, 0.03, 0.005]))
    assert adjusted == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_paired_test_has_low_false_positive_rate_and_high_power():
    rng = np.random.default_rng(1)
    bootstrap, false_positives, detections = statistics.Bootstrap(rng), [], []
    for _ in range(300):
        users, bias = draw_users(rng)
        shared, truth = bias + rng.normal(0, 0.8, len(users)), np.zeros(len(users))
        errors = [shared + rng.normal(0, noise, len(users)) for noise in (0.1, 0.1, 0.1, 0.3)]
        estimates = [
            compute_estimate(bootstrap, Rmse().measure(make_scored(users, truth, e)))
            for e in errors
        ]
        p_values = statistics.compute_paired_p_values(
            estimates, np.argmin([e.value for e in estimates])
        )
        false_positives.append(p_values[:3].min() < 0.05)
        detections.append(p_values[3] < 0.05)
    assert np.mean(false_positives) < 0.07
    assert np.mean(detections) > 0.99


@given(st.integers(0, 1000), st.integers(2, 12))
def test_best_row_pairs_give_conservative_p_values(seed, n_models):
    rng = np.random.default_rng(seed)
    estimates = [
        statistics.Estimate(value, rng.normal(value, 0.1, 50), 100, (), 0)
        for value in rng.random(n_models)
    ]
    exact = statistics.compute_paired_p_values(estimates, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "_MAX_MODELS_FOR_ALL_PAIRS", 0)
        bound = statistics.compute_paired_p_values(estimates, 1)
    raw = [statistics._compute_p_value(estimates[1], other) for other in estimates]
    bonferroni = np.minimum(np.array(raw) * n_models * (n_models - 1) / 2, 1)
    assert (exact <= bound + 1e-12).all() and (bound <= bonferroni + 1e-12).all()


def test_many_models_need_one_test_each(monkeypatch):
    tested = []
    monkeypatch.setattr(statistics, "_compute_p_value", lambda *pair: tested.append(pair) or 1e-9)
    p_values = statistics.compute_paired_p_values(range(10_000), 7)
    assert len(tested) == 9999 and all(first == 7 for first, _ in tested)
    assert (p_values[7], p_values[0]) == (1, pytest.approx(49_995_000e-9))
