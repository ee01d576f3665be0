"""The next-item models, against their formulas and the reference values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark_recommenders.sequential.rules import Markov, SequenceRules

SEQUENCES = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=8), min_size=1, max_size=5)


def to_ratings(sequences):
    rows = [
        (user, item, index)
        for user, sequence in enumerate(sequences)
        for index, item in enumerate(sequence)
    ]
    users, items, times = np.array(rows).T
    ones = np.ones(len(rows))
    return mm.Events.from_unsorted(
        users, items, ones, times, n_items=6, implicit=True
    ).collapse_pairs()


def fit_and_score(model, sequences, histories=None):
    model.fit(train := to_ratings(sequences), None)
    if histories:
        model.fold_in(to_ratings(histories))
    return model.score_all(train.grid(np.arange(train.n_users), np.arange(6)))


@given(SEQUENCES, st.booleans())
def test_sequence_rules_match_formula(sequences, folded):
    c, n = np.zeros((6, 6)), np.zeros(6)
    for sequence in sequences:
        n[list(set(sequence))] += 1
        for index, i in enumerate(sequence):
            for d, j in enumerate(sequence[index + 1 : index + 4]):
                c[i, j] += 0.8**d
    w = np.maximum(n, 1)[:, None] ** -0.5 * (c + 0.25 * c.T) * np.maximum(n, 1) ** -0.2
    histories = [[*sequence, 2] for sequence in sequences] if folded else None
    expected = [
        sum(0.7**k * w[i] for k, i in enumerate(sequence[::-1][:4]))
        for sequence in histories or sequences
    ]
    actual = fit_and_score(SequenceRules(3, 0.8, 0.25, 0.5, 0.2, 4, 0.7), sequences, histories)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_markov_counts_successors_and_breaks_ties_by_popularity():
    scores = fit_and_score(Markov(), [[0, 1, 0, 1], [0, 2], [0, 3], [3, 4], [4, 4, 0]])[4]
    assert scores.round().tolist() == [0, 2, 1, 1, 0, 0]
    assert np.argsort(-scores).tolist() == [1, 3, 2, 0, 4, 5]


def test_markov_requires_ordered_events():
    unordered = mm.Ratings.from_unsorted([0], [0], [1])
    assert "--layout sequences" in Markov().unsuited(unordered.summary)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("beauty", (40, 0.8, 0.25, 0.25, 0.1, 20, 0.5), [0.0668, 0.0439, 0.0859, 0.0544]),
        ("lastfm", (40, 0.9, 0.25, 0.5, 0.3, 10, 0.9), [0.0422, 0.0236, 0.0853, 0.0464]),
    ],
)
def test_next_item_models_match_published_reference_values(real_data, name, settings, expected):
    result = mm.run_rec(
        data=real_data / "sequences" / f"{name}.txt.gz",
        layout="sequences",
        split="last:n=1,valid=1",
        model=[Markov(), SequenceRules(*settings)],
        metric=["hit-rate@10", "ndcg@10"],
    )
    actual = [value for row in result.rows for value in row.metrics.values()]
    assert actual == pytest.approx(expected, abs=0.002)


def test_recommendations_depend_on_event_order(tmp_path):
    def recommend_top_item(lines):
        (file := tmp_path / "sequences.txt").write_text(lines)
        return mm.recommend("markov", "a", data=file, layout="sequences", top=1).item[0]

    assert recommend_top_item("a w x\nb w y\nc x z\n") == "z"
    assert recommend_top_item("a x w\nb w y\nc x z\n") == "y"
