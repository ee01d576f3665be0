from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.rec.data import columns
from matchmark.rec.data.grouping import contains_entries
from matchmark.testing import sample_ratings

seeds, lengths = st.integers(0, 10**6), st.sampled_from([0, 1, 40, 900])


@given(seeds, lengths, st.sampled_from([0, 0.3, 1]))
def test_select_rows_equals_boolean_indexing(seed, length, fraction):
    rng = np.random.default_rng(seed)
    arrays, mask = [rng.random(length), np.arange(length)], rng.random(length) < fraction
    with mock.patch.object(columns, "_SELECT_BATCH_SIZE", 16):
        actual = columns.select_rows(arrays, mask)
    assert [column.tolist() for column in actual] == [column[mask].tolist() for column in arrays]


def test_select_rows_rejects_mask_of_wrong_length():
    with pytest.raises(IndexError):
        columns.select_rows([np.arange(3)], np.ones(2, bool))


@given(seeds, lengths, st.sampled_from([1, 5, 500]))
def test_order_within_users_equals_lexsort(seed, length, n_users):
    rng = np.random.default_rng(seed)
    users = np.sort(rng.integers(n_users, size=length))
    primary_key, secondary_key = rng.integers(-2, 2, length), rng.integers(500, size=length) / 7
    with mock.patch.object(columns, "_SORT_BATCH_SIZE", 16):
        actual = mm.order_within_users(users, primary_key, secondary_key)
    np.testing.assert_array_equal(actual, np.lexsort((secondary_key, primary_key, users)))


@given(seeds)
def test_contains_entries_equals_dense_lookup(seed):
    rng, ratings = np.random.default_rng(seed), sample_ratings(seed, 40, 30)
    users = rng.integers(40, size=90, dtype=np.int32)
    items = rng.integers(-1, 30, (90, 7), np.int32)
    expected = (ratings.csr.toarray()[users[:, None], items] > 0) & (items >= 0)
    np.testing.assert_array_equal(contains_entries(ratings.by_user, 30, users, items), expected)
