"""The table reader that ratings, bids and queries have in common."""

import csv
import gzip
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.readers.table.sources import read_lines, read_table
from readers.samples import HEADER, assert_rows_equal, format_csv, read_content, write_file

LETTERS = "abXY019éü ,;|\t\"'-#"
ANONYMOUS_IDS = ("", "-", "-1")
IDS = (
    st.text(LETTERS, min_size=1, max_size=6)
    .map(str.strip)
    .filter(lambda id: id not in ANONYMOUS_IDS)
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])


def generate_logs(ids):
    ratings = st.integers(-20, 20).map(lambda halves: str(halves / 2))
    times = st.integers(10**9, 2 * 10**9).map(str)
    return st.lists(st.tuples(ids, ids, ratings, times), min_size=1, unique_by=lambda row: row[:2])


@given(
    generate_logs(IDS),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    ENCODINGS,
    st.permutations(range(4)),
)
def test_random_tables_round_trip(rows, separator, quoting, line_end, encoding, order):
    table = [[row[column] for column in order] for row in [HEADER, *rows]]
    content = format_csv(table, separator, quoting=quoting).replace("\n", line_end).encode(encoding)
    with tempfile.TemporaryDirectory() as directory:
        assert_rows_equal(read_content(Path(directory), content, unrated="none"), rows)


@given(
    generate_logs(st.integers(0, 999).map(str)), st.sampled_from([",", ";", "|", "\t", "::", " "])
)
def test_random_headerless_tables_round_trip(rows, separator):
    with tempfile.TemporaryDirectory() as directory:
        assert_rows_equal(
            read_content(Path(directory), format_csv(rows, separator), unrated="none"), rows
        )


@given(st.lists(st.tuples(*[st.integers(1, 4)] * 4), min_size=1))
def test_repeated_pairs_resolve_to_latest_rating(rows):
    in_order = sorted(rows, key=lambda row: (row[3], row[2]))  # at equal times, the higher
    latest = {(user, item): rating for user, item, rating, _ in in_order}
    with tempfile.TemporaryDirectory() as directory:
        dataset = read_content(Path(directory), format_csv([HEADER, *rows]))
    ratings = dataset.ratings
    actual = zip(ratings.users, ratings.items, ratings.values, strict=True)
    assert len(ratings) == len(latest)
    assert {(int(dataset.user_ids[u]), int(dataset.item_ids[i])): r for u, i, r in actual} == latest


@given(st.text('12a,;\t :|"\n{}#', max_size=60), st.sampled_from([None, ""]))
def test_arbitrary_text_is_read_or_raises_input_error(content, wide):
    with tempfile.TemporaryDirectory() as directory:
        try:
            assert len(read_content(Path(directory), content, wide=wide).ratings) > 0
        except mm.InputError as error:
            assert "ratings.csv" in str(error)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "2e-1", "-3", "\N{FULLWIDTH DIGIT FOUR}"], [1.5, 0.2, -3, 4]),
        (["1,5", "1,234", "1.000"], [1.5, 1.234, 1000]),
        (["1.5", "1,234", "1.000"], [1.5, 1234, 1]),
        (["1.234,5", "2 000"], [1234.5, 2000]),
        (["$1,234.50", " $0.20", "2.5%"], [1234.5, 0.2, 0.025]),
    ],
)
def test_column_parses_localized_numbers(cells, values, tmp_path):
    content = format_csv([["name", "bid"], *(["x", cell] for cell in cells)], ";")
    table = read_table(write_file(tmp_path, content), {"name": ("name",), "bid": ("bid",)})
    assert table.read([table.require("bid")])[0].numbers().tolist() == values


QUERIES = ["storm, today", "a;b c", "5 | 6", 'the 5" disk', "7", "café au lait", "storm, today"]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(QUERIES),
        "\r\n\r\n".join(["Query", *QUERIES]).encode("utf-16"),
        gzip.compress(format_csv([[query] for query in QUERIES]).encode(), mtime=0),
        format_csv([["hour", "query"], *(["9", query] for query in QUERIES)]),
    ],
    ids=["lines", "utf-16", "gzip", "column"],
)
def test_read_lines_does_not_split_free_text(content, tmp_path):
    assert read_lines(write_file(tmp_path, content), ["query"]).to_list() == QUERIES


@pytest.mark.parametrize("lines", [["a,b", "c,d", "e,f"], ["query tool", "red shoes", "big hat"]])
def test_read_lines_ignores_coincidental_separators(lines, tmp_path):
    assert read_lines(write_file(tmp_path, "\n".join(lines)), ["query"]).to_list() == lines
