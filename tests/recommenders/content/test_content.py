import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders.content.content import Content
from matchmark_recommenders.content.profiles import build_item_profiles
from recommenders.dense import (
    compute_means,
    draw_matrix,
    fit_model,
    make_grid,
    parse_matrix,
    predict_all,
    to_ratings,
)


def make_features(flags, numbers=None, texts=()):
    flags = np.asarray(flags)
    numbers = np.zeros((len(flags), 0)) if numbers is None else np.asarray(numbers, float)
    rows = mm.Rows.from_sorted(*np.nonzero(flags), np.ones(np.count_nonzero(flags)), len(flags))
    flag_names = tuple(f"flag {j}" for j in range(flags.shape[1]))
    number_names = tuple(f"number {j}" for j in range(numbers.shape[1]))
    return mm.Features(rows, flag_names, numbers, number_names, tuple(texts))


def compute_cosine(user_ratings, vectors, item, center):
    rated = ~np.isnan(user_ratings)
    if not rated.any():
        return 0
    deviations = user_ratings[rated] - center * user_ratings[rated].mean()
    abs_sums = np.abs(vectors[rated]).sum(0)
    profile = deviations @ vectors[rated] / np.where(abs_sums > 0, abs_sums, 1)
    norms = np.linalg.norm(profile) * np.linalg.norm(vectors[item])
    return profile @ vectors[item] / norms if norms > 1e-9 else 0


def test_content_matches_worked_cosines_for_unrated_items():
    unrated_flags = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1]]
    dense = np.array([[2.4, 3.6, 1.5, 5.0, 2.5, np.nan, np.nan, np.nan]])  # the mean is 3
    model = fit_model(
        Content(), to_ratings(dense, item_features=make_features([*np.eye(5, 4), *unrated_flags]))
    )
    values, fallback = predict_all(model, dense.shape)
    assert (values[0, 5:] - 3) / model.slope == pytest.approx([0, -0.5625, 0.6964], abs=5e-5)
    assert fallback[0].tolist() == [False] * 4 + [True] + [False] * 3
    assert [reason.text for reason in model.explain(0, 7)] == ["user mean", "flag 3", "flag 1"]


@given(
    draw_matrix() | draw_matrix(integer=True), st.booleans(), st.integers(0, 2), st.integers(0, 100)
)
def test_content_matches_dense_formula(dense, center, n_numbers, seed):
    rng, n_items = np.random.default_rng(seed), dense.shape[1]
    flags, numbers = rng.random((n_items, 4)) < 0.4, rng.normal(50, 9, (n_items, n_numbers))
    scores = (numbers - numbers.mean(0)) / np.maximum(numbers.std(0), 1e-9)
    vectors = np.hstack([flags, 0.7 * scores])
    left_out, deviations = [0], [0]
    for user, item in np.argwhere(~np.isnan(dense)):
        remaining = np.where(np.arange(n_items) == item, np.nan, dense[user])
        if not np.isnan(remaining).all():
            left_out.append(compute_cosine(remaining, vectors, item, center))
            deviations.append(dense[user, item] - np.nanmean(remaining))
    slope = np.dot(left_out, deviations) / max(np.dot(left_out, left_out), 1e-12)
    slope = max(slope, 1e-6 * (np.nanmax(dense) - np.nanmin(dense)))

    train = to_ratings(dense, item_features=make_features(flags, numbers))
    model = fit_model(Content(center, number_weight=0.7), train)
    cosines = [
        [compute_cosine(row, vectors, item, center) for item in range(n_items)] for row in dense
    ]
    assert model.slope == pytest.approx(slope, rel=1e-5)
    expected = compute_means(dense, 1) + slope * np.array(cosines)
    np.testing.assert_allclose(predict_all(model, dense.shape)[0], expected, atol=1e-6)
    np.testing.assert_allclose(model.score_all(make_grid(dense.shape)), expected, atol=1e-6)


def test_item_profiles_match_tf_idf_formula():
    texts = ["space space war film", "love film", "war film", "film"]
    rows, names = build_item_profiles(
        make_features(np.zeros((4, 0)), texts=texts), 1, text_weight=3
    )
    assert names == [f'the word "{word}"' for word in ("film", "love", "space", "war")]
    expected = np.array([[0, 0, 2, 0.5], [0, 2, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    expected *= 3 / np.sqrt(np.mean(np.sum(expected**2, axis=1)))
    np.testing.assert_allclose(rows.to_scipy(4).toarray(), expected)


def test_item_profiles_omit_uninformative_features():
    numbers = [[0.1, np.nan, 1], [0.1, np.nan, np.nan], [0.1, np.nan, 5]]
    rows, _ = build_item_profiles(make_features(np.zeros((3, 0)), numbers, ["", "?", "a"]), 1, 1)
    assert rows.to_scipy(3).toarray().tolist() == [[0, 0, -1], [0, 0, 0], [0, 0, 1]]


def test_content_weights_features_by_frequency_on_implicit_feedback():
    flags = make_features([[1, 0], [1, 0], [0, 1], [1, 0], [0, 1]])
    model = fit_model(
        Content(), to_ratings(parse_matrix("1 1 9 . ."), item_features=flags, implicit=True)
    )
    assert predict_all(model, (1, 5))[0][0, 3:] == pytest.approx(np.array([2, 1]) / 5**0.5)


def test_content_requires_item_features():
    assert "item features" in Content().unsuited(to_ratings(parse_matrix("1 2")).summary)
    with pytest.raises(mm.InputError, match="item features"):
        fit_model(Content(), parse_matrix("1 2"))


def test_content_imports_scikit_learn_only_for_text():
    script = (
        "import sys; from matchmark.testing import sample_ratings;"
        "from matchmark_recommenders.content.content import Content;"
        "Content().fit(sample_ratings(), None); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
