"""EASE, against its closed form."""

from dataclasses import replace

import numpy as np
import pytest

import matchmark as mm
from matchmark._util import threads
from matchmark_recommenders.feedback import to_strengths
from matchmark_recommenders.linear._kernels.gram import invert_gram
from matchmark_recommenders.linear.ease import Ease
from recommenders.synthetic import fit_model, make_counts, make_grid


@pytest.mark.parametrize("shape", [(60, 25), (25, 60), (300, 280)])
def test_ease_matches_closed_form(shape):
    train = make_counts(*shape)
    x = train.csr.toarray()
    inverse = np.linalg.inv(x.T @ x + 50 * np.eye(train.n_items))
    weights = np.eye(train.n_items) - inverse / np.diag(inverse)
    model, grid = fit_model(Ease(reg=50, strength="raw"), train), make_grid(train)
    np.testing.assert_allclose(model.score_all(grid), x @ weights, atol=0.01)
    np.testing.assert_allclose(model.predict(grid.pairs).values, (x @ weights).ravel(), atol=0.01)
    top_reason = model.explain(3, 5)[0]
    assert top_reason.item == np.abs(x[3] * weights[:, 5]).argmax()
    assert top_reason.weight == pytest.approx((x[3] * weights[:, 5])[top_reason.item], abs=0.01)
    assert len(model.predict(mm.Pairs([], [])).values) == 0


@pytest.mark.parametrize("size", [1, 192, 193, 700])
def test_invert_gram_matches_numpy_for_any_thread_count(size, monkeypatch):
    x = np.random.default_rng(0).random((500, size)) < 0.1
    gram, inverses = x.T.astype(np.float32) @ x, []
    for count in 1, 3:
        monkeypatch.setattr(threads, "_thread_limit", count)
        inverses.append(invert_gram(np.tril(gram), 2.0))
    assert np.array_equal(*inverses)
    np.testing.assert_allclose(inverses[0], np.linalg.inv(gram + 2 * np.eye(size)), atol=1e-5)


def test_ease_rejects_data_above_memory_limit():
    oversized = replace(make_counts(5, 5), n_users=900_000, n_items=400_000)
    assert "596 GB" in Ease().unsuited(oversized.summary)
    assert "use ials" in Ease(max_gb=1000).unsuited(oversized.summary)
    with pytest.raises(mm.ModelError, match="raise max-gb"):
        fit_model(Ease(max_gb=1e-6), make_counts(60, 25))
    assert Ease().unsuited(replace(oversized, n_users=1000).summary) is None


def test_ease_raises_on_singular_matrix():
    collinear = mm.Ratings(np.repeat(range(4), 2), [0, 1] * 4, np.ones(8), 4, 2)
    with pytest.raises(mm.ModelError, match="reg=1e-12"):
        fit_model(Ease(reg=1e-12), collinear)


def test_to_strengths_converts_ratings_and_counts():
    ratings = mm.Ratings([0, 0, 0], [0, 1, 2], [1, 3, 5], 1, 3)
    cubes = np.array([1, 27, 125]) / 51
    assert to_strengths(ratings, "auto") == pytest.approx(cubes)
    assert to_strengths(ratings.with_values([-10, 0, 10]), "auto") == pytest.approx(cubes)
    plays = replace(ratings, values=[1, 3, 7], implicit=True)
    assert to_strengths(plays, "auto") == pytest.approx([0.5, 1, 1.5])
    assert to_strengths(plays, "binary").tolist() == [1, 1, 1]
    with pytest.raises(mm.ModelError, match=r"strength=raw .* -10"):
        to_strengths(ratings.with_values([-10, 0, 10]), "raw")
