"""Synthetic files in the formats of public data sets. Each error's advice must work."""

import pandas as pd
import pytest

from matchmark.errors import InputError
from matchmark.readers.interactions.negatives import read_negatives
from readers.samples import format_csv, read_content, write_file

RATINGS = [(1 + n // 6, 100 + n % 7, 1 + n % 5) for n in range(30)]


@pytest.mark.parametrize(("index", "columns"), [(False, ()), (True, ("2", "3", "4"))])
def test_pandas_positional_header_is_skipped(tmp_path, index, columns):
    data = read_content(tmp_path, pd.DataFrame(RATINGS).to_csv(index=index), columns=columns)
    assert (len(data.events), list(data.user_ids)) == (30, list("12345"))


def test_first_row_0_1_2_is_read_as_data(tmp_path):
    assert len(read_content(tmp_path, format_csv([(0, 1, 2), (0, 2, 5), *RATINGS])).events) == 32
    one_each = [(0, 1, 2), (1, 9, 5), (2, 7, 4), (3, 7, 1)]
    assert len(read_content(tmp_path, format_csv(one_each)).events) == 4


def test_play_counts_after_name_column_require_options(tmp_path):
    text = format_csv([(u, i, "some band", 3 + n**3) for n, (u, i, _) in enumerate(RATINGS)], "\t")
    with pytest.raises(InputError, match=r"contains no ratings.*--columns"):
        read_content(tmp_path, text)
    with pytest.raises(InputError, match=r"looks like counts.*--implicit"):
        read_content(tmp_path, text, columns="1,2,4")
    data = read_content(tmp_path, text, columns="1,2,4", implicit=True)
    assert data.events.values.sum() == sum(3 + n**3 for n in range(30))


def test_swapped_amazon_reviewer_column_is_detected(tmp_path):
    rows = [(f"A{u}XQ7TESTUSER", f"B000000{i}", r, 1500000000) for u, i, r in RATINGS]
    swapped = format_csv([(i, u, r, t) for u, i, r, t in rows])
    with pytest.raises(InputError, match="try --columns 2,1,3,4"):
        read_content(tmp_path, swapped)
    assert len(read_content(tmp_path, swapped, columns="2,1,3,4").user_ids) == 5
    assert len(read_content(tmp_path, format_csv(rows)).user_ids) == 5


def test_sentinel_99_is_suggested_instead_of_valid_zero(tmp_path):
    cells = [99, -7.5, 0, 99, 3.25, 8.5, -1.5]
    text = format_csv([[5, *cells[n % 7 :], *cells[: n % 7]] for n in range(21)])
    for options in ({}, {"wide": ""}):
        with pytest.raises(InputError, match="--wide 99"):
            read_content(tmp_path, text, **options)
    assert len(read_content(tmp_path, text, wide="99").events) == 21 * 5


def test_constant_ratings_of_1_are_implicit_feedback(tmp_path):
    assert read_content(tmp_path, format_csv([(u, i, 1) for u, i, _ in RATINGS])).events.implicit
    assert not read_content(tmp_path, format_csv(RATINGS)).events.implicit


def test_click_log_keeps_clicks_and_most_precise_time(tmp_path):
    header = ("user_id", "news_id", "date", "time_ms", "clk")
    rows = [(u, i, 20220408, 1649400000000 + i, int(r == 5)) for u, i, r in RATINGS]
    data = read_content(tmp_path, format_csv([header, *rows]))
    assert (len(data.events), dict(data.columns)["time"]) == (6, "time_ms")


@pytest.mark.parametrize("negative_label", [0, -1])
def test_headerless_binary_labels_require_option(tmp_path, negative_label):
    text = format_csv([(u, i, 1 if r == 5 else negative_label) for u, i, r in RATINGS])
    with pytest.raises(InputError, match=r"add --implicit.*--columns 1,2,3"):
        read_content(tmp_path, text)
    assert len(read_content(tmp_path, text, implicit=True).events) == 6
    assert len(read_content(tmp_path, text, columns="1,2,3").events) == 30


def test_read_negatives_skips_empty_rows(tmp_path):
    path = write_file(tmp_path, "1,100,101,102\n,,,\n", "negatives.csv")
    negatives = read_negatives(path, read_content(tmp_path, format_csv(RATINGS)))
    assert {pair: list(items) for pair, items in negatives.items()} == {(0, 0): [1, 2]}
