"""Intervals and p-values of simulated runs, as the leaderboard's rows give them."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from matchmark.execution.tasks.task import TaskOutcome
from matchmark.rec.contracts.split import Split
from matchmark.rec.evaluation.evaluate import Evaluation
from matchmark.rec.experiment import rows as rec_rows
from matchmark.results.analysis.statistics import GroupSums
from matchmark.results.schema import MetricInfo


def make_outcome(totals, counts, root):
    value = totals.sum() / counts.sum()
    measured = {"m": np.sqrt(value) if root else value}, {"m": GroupSums(totals, counts, root)}
    return TaskOutcome("ok", Evaluation(*measured, {}, {}, {}, {}, None))


def build_rows(models, counts, root=False, seed=0):
    """`models` holds each user's total, by model and then by repeat. An error has a root."""
    variant = SimpleNamespace(model=SimpleNamespace(parameters={}, component=None), swept={})
    planned = [rec_rows.RowPlan(str(n), str(n), [variant]) for n in range(len(models))]
    runs = [[[make_outcome(totals, counts, root)] for totals in repeats] for repeats in models]
    metrics = {"m": MetricInfo(higher_is_better=not root, table="", definition="")}
    dataset = SimpleNamespace(name="")
    protocol = SimpleNamespace(label="", folds=[SimpleNamespace(split=Split())])
    return rec_rows.build_leaderboard(dataset, protocol, planned, runs, metrics, seed)


def draw_errors(rng, n_users, offsets, repeats, seed_stdev):
    """Squared errors. Users differ in activity and bias, and a seed moves every user at once."""
    counts, bias = rng.geometric(1 / 8, n_users), rng.normal(0, 0.6, n_users)
    shape = (len(offsets), repeats)
    scale = 1 + np.array(offsets)[:, None] + rng.normal(0, seed_stdev, shape)
    shared = 0.64 * rng.chisquare(counts) + counts * bias**2
    model_noise = rng.lognormal(-0.005, 0.1, (*shape, n_users))
    return shared * model_noise * scale[..., None] ** 2, counts, True


def draw_scores(rng, n_users, offsets, repeats, seed_stdev):
    """A top-k score: 0 for four users in ten, and 0.3 on average."""
    shape = (len(offsets), repeats)
    scale = 1 - np.array(offsets)[:, None] + rng.normal(0, seed_stdev, shape)
    hit = rng.random((*shape, n_users)) < rng.uniform(0.3, 0.9, n_users) * scale[..., None]
    return hit * rng.random(hit.shape), np.ones(n_users, int), False


def simulate_runs(draw, runs=200, **setting):
    rng = np.random.default_rng(0)
    return [build_rows(*draw(rng, **setting), seed=seed) for seed in range(runs)]


def compute_rate(flags):
    print(f"{np.mean(flags):.1%}")
    return np.mean(flags)


def compute_rejection_rate(leaderboards):
    return compute_rate([min(row.p_values["m"] for row in rows) < 0.05 for rows in leaderboards])


@pytest.mark.parametrize("n_models", [2, 4])
@pytest.mark.parametrize("draw", [draw_errors, draw_scores])
def test_identical_models_are_rarely_significantly_different(draw, n_models):
    leaderboards = simulate_runs(
        draw, n_users=200, offsets=[0] * n_models, repeats=5, seed_stdev=0.15
    )
    assert compute_rejection_rate(leaderboards) < 0.1


@pytest.mark.parametrize("draw", [draw_errors, draw_scores])
def test_worse_model_is_detected_despite_seed_noise(draw):
    leaderboards = simulate_runs(
        draw, 100, n_users=200, offsets=[0, 0.3], repeats=5, seed_stdev=0.05
    )
    assert compute_rate([worse.p_values["m"] < 0.05 for _, worse in leaderboards]) > 0.95


@pytest.mark.parametrize("draw", [draw_errors, draw_scores])
def test_repeats_do_not_affect_deterministic_models(draw):
    models, *rest = draw(np.random.default_rng(0), 200, [0, 0.01, 0.4], 1, 0)
    once, repeated = build_rows(models, *rest), build_rows(models.repeat(5, axis=1), *rest)
    assert min(row.p_values["m"] for row in once) < 0.05
    for first, second in zip(once, repeated, strict=True):
        assert second.p_values["m"] == pytest.approx(first.p_values["m"], rel=1e-3)
        assert second.intervals["m"] == pytest.approx(first.intervals["m"])


@pytest.mark.parametrize(
    ("n_users", "repeats", "seed_stdev"), [(5, 1, 0), (10, 1, 0), (15, 1, 0), (200, 5, 0.15)]
)
@pytest.mark.parametrize(("draw", "truth"), [(draw_errors, 1), (draw_scores, 0.3)])
def test_false_positive_rate_and_coverage(draw, truth, n_users, repeats, seed_stdev):
    setting = {"n_users": n_users, "repeats": repeats, "seed_stdev": seed_stdev}
    leaderboards = simulate_runs(draw, 600, offsets=[0, 0], **setting)
    intervals = [row.intervals["m"] for rows in leaderboards for row in rows]
    assert compute_rejection_rate(leaderboards) < 0.08
    assert 0.9 < compute_rate([low <= truth <= high for low, high in intervals]) < 0.99


def test_small_sample_matches_paired_t_test_despite_inactive_users():
    first, second = np.array([[5, 7, 6, 9, 8, 7], [4, 7, 4, 6, 8, 5]]) / 10
    expected = stats.ttest_rel(first, second).pvalue
    leader, other = build_rows([[first], [second]], np.ones(6))
    assert other.p_values["m"] == pytest.approx(expected, rel=0.15)
    assert leader.intervals["m"] == pytest.approx(
        stats.ttest_1samp(first, 0).confidence_interval(), abs=0.01
    )
    padded = [[np.pad(scores, (0, 500))] for scores in (first, second)]
    assert (
        expected < build_rows(padded, np.pad(np.ones(6), (0, 500)))[1].p_values["m"] < 2 * expected
    )


def test_seed_only_variance_matches_welch_test():
    seeds = np.array([[0.50, 0.52, 0.47, 0.55, 0.51], [0.40, 0.49, 0.31, 0.45, 0.38]])
    leader, other = build_rows(seeds[..., None].repeat(50, axis=2), np.ones(50))
    assert other.p_values["m"] == pytest.approx(stats.ttest_ind(*seeds, equal_var=False).pvalue)
    expected = stats.ttest_1samp(seeds[0], 0).confidence_interval()
    assert leader.intervals["m"] == pytest.approx(expected)


def test_constant_difference_uses_sign_test():
    rows = build_rows([[np.ones(3)], [np.zeros(3)], [np.zeros(3)]], np.ones(3))
    assert rows[1].p_values["m"] == 3 * stats.binomtest(3, 3).pvalue


def test_interval_is_clipped_at_zero_only_for_non_negative_metrics():
    score, signed = build_rows([[np.array([0, 0, 1.0])], [np.array([-0.1, 0, 1])]], np.ones(3))
    assert signed.intervals["m"][0] < score.intervals["m"][0] == 0
