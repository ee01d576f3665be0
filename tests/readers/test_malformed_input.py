"""Malformed input is rejected with its row number, or skipped and counted."""

import gzip
import re

import pandas as pd
import pytest

import matchmark as mm
from matchmark.readers.storage import limits, text
from readers.samples import (
    CLEAN_CSV,
    HEADER,
    ROWS,
    assert_rows_equal,
    format_csv,
    read_content,
    write_file,
)
from support import build_zip

LINES = CLEAN_CSV.splitlines()


def replace_rows(**changes):
    """Return the clean file with the given 1-based rows replaced."""
    return "\n".join(changes.get(f"row{n}", line) for n, line in enumerate(LINES, 1)) + "\n"


def add_note_column(first, second):
    notes = {10: first, 214: second}
    lines = (f"{line},{notes.get(n, 'fine')}\n" for n, line in enumerate(LINES[1:], 2))
    return LINES[0] + ",note\n" + "".join(lines)


TOTAL = sum(float(row[2]) for row in ROWS)
MALFORMED_FILES = {
    "text": (replace_rows(row9="a,b,five,1"), "row 9: the rating 'five' is not a number"),
    "infinity": (replace_rows(row9="a,b,-inf,1"), "row 9: the rating '-inf' is infinite"),
    "overflow": (replace_rows(row9="a,b,1e999,1"), "row 9: the rating '1e999' is infinite"),
    "formula error": (replace_rows(row2="a,b,#DIV/0!,1"), "row 2: the rating '#DIV/0!'"),
    "rows after blanks": (
        "Title\n\n" + replace_rows(row3="", row9="a,b,x,1"),
        "row 11: the rating",
    ),
    "short row": (replace_rows(row230="a,b"), "row 230: ragged row, 2 fields"),
    "long row": (replace_rows(row5="a,b,3,5,1"), "row 5: ragged row, 5 fields"),
    "short first row": ("1,2\n3,4,5\n6,7,1\n8,9,2\n", "row 1: ragged row"),
    "bare decimal commas": ("user,item,rating\n7,1,3,5\n2,1,4,0\n", "row 1: ragged table"),
    "header too long": ("user,item,rating,time\na,x,3\nb,x,4\n", "row 1: ragged table"),
    "unnamed ratings": ("user,item,\na,x,3\nb,x,4\n", "is numeric"),
    "open quote": (replace_rows(row9='a,"b,3,1'), "row 9: unbalanced quote"),
    "open quote in the first row": ('"' + format_csv(ROWS), "row 1: unbalanced quote"),
    "open quote below the header": (replace_rows(row2='a,"b,3,1'), "row 2: unbalanced quote"),
    "open quote at the end": (CLEAN_CSV + 'a,b,3,"1\n', "row 242: unbalanced quote"),
    "two quotes": (replace_rows(row9='a,"b,3,1', row212='c,d",3,1'), "row 9: unbalanced quote"),
    "two quotes, unread column": (add_note_column('"nice', 'bad"'), "row 10: unbalanced quote"),
    "two opening quotes": (add_note_column('"nice', '"bad'), "row 10: unbalanced quote"),
    "totals": (CLEAN_CSV + "Total,,712,\n", "row 242: the user 'Total' marks a totals row"),
    "totals in full": (
        CLEAN_CSV + "TOTAL,3,712,9\n",
        "row 242: the user 'TOTAL' marks a totals row",
    ),
    "bare totals": (CLEAN_CSV + f"9,9,{TOTAL},9\n", "row 242: .* a totals row"),
    "high outlier": (
        replace_rows(row9="a,b,45,1"),
        "row 9: the rating '45' is an outlier .* 0.5 to 5",
    ),
    "low outlier": (replace_rows(row9="a,b,-9,1"), "row 9: the rating '-9' is an outlier"),
    "no ids": (replace_rows(row9=",,3,1"), "row 9: the user is empty"),
    "rounded ids": (replace_rows(row9="a,9.78044E+12,3,1"), "row 9: the item .* has lost digits"),
    "joined files": (CLEAN_CSV + CLEAN_CSV, "row 242: the user 'user' repeats the header"),
    "thousands or decimals": ('u,i,"1,234"\nv,i,2\n', "row 1: .* ambiguous: 1234 or 1.234"),
    "header only": (LINES[0], "a header but no rows"),
    "empty": ("\n", "the file is empty"),
    "one column": ("a\nb\n", "found one column"),
    "no ratings left": ("user,item,rating\na,b,\n", "all rows were skipped.*with no rating"),
    "unknown names": (replace_rows(row1="who,what,liking,when"), r"1 who \(u4, u14\); 2 what"),
    "two items": (replace_rows(row1="userId,movieId,stars,bookId"), "could each be the item"),
    "unknown numbers": (replace_rows(row1="uid,iid,note,ts"), "try --columns uid,iid,note,ts"),
    "counts": (replace_rows(row1="uid,iid,plays,ts"), "add --implicit"),
    "times as ratings": (
        format_csv([[u, i, t] for u, i, _, t in ROWS]),
        "looks like a time.*try --columns user,item,time",
    ),
    "row numbers": (
        format_csv([[str(n), "a", "1", "2"] for n in range(30)]),
        "try --columns 2,3,4",
    ),
    "bad json": ('{"user": 1, "item": 2}\n{"user": \n', "row 2: expected one JSON object"),
    "web page": ("<!DOCTYPE html>\n<p>Not found</p>", "HTML"),
    "image": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 9, "not a table"),
    "truncated gzip": (gzip.compress(CLEAN_CSV.encode(), mtime=0)[:-40], "truncated or corrupt"),
    "truncated zip": (b"PK\x03\x04" + bytes(99), "truncated or corrupt"),
    "truncated parquet": (
        pd.DataFrame(ROWS, columns=HEADER).to_parquet()[:-99],
        "truncated or corrupt",
    ),
}


@pytest.mark.parametrize("small_blocks", [False, True])
@pytest.mark.parametrize("case", MALFORMED_FILES)
def test_malformed_file_is_rejected_with_reason(case, small_blocks, tmp_path, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 1024)
        monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    content, message = MALFORMED_FILES[case]
    with pytest.raises(mm.InputError, match=f"(?s)ratings.csv.*{message}"):
        read_content(tmp_path, content)


def test_truncated_archive_error_names_last_valid_row(tmp_path):
    rows = "".join(f"{n},{n * n % 997},3\n" for n in range(200_000))
    with pytest.raises(mm.InputError, match=r"truncated or corrupt .* after row \d{4,6}$"):
        read_content(tmp_path, gzip.compress(rows.encode(), 1, mtime=0)[:-1000])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("usr,item", "--columns 'usr' .* did you mean 'user'"),
        ("1,9", "a position from 1 to 4"),
        ("1,1,3", "a distinct column"),
        ("user=1,itemm=2", "did you mean 'item'"),
    ],
)
def test_columns_option_rejects_invalid_values(columns, message, tmp_path):
    with pytest.raises(mm.InputError, match=message):
        read_content(tmp_path, CLEAN_CSV, columns=columns.split(","))


@pytest.mark.parametrize("missing_value", ["", "NaN", "NA"])
def test_missing_ratings_are_skipped_and_counted(missing_value, tmp_path):
    rows = [["ghost", "m1", missing_value, ""], *ROWS, ["u1", "phantom", missing_value, "soon"]]
    dataset = read_content(tmp_path, format_csv([HEADER, *rows]))
    assert_rows_equal(dataset)
    assert dataset.notes == ("Skipped 2 rows with no rating (the first: ratings.csv, row 2).",)


def test_repeated_pair_keeps_latest_rating(tmp_path):
    content = "a,x,1,30\nb,x,2,10\na,x,3,10\nb,x,4,10\na,y,1,5\na,x,5,20\n"
    timed = read_content(tmp_path, content)
    assert timed.ratings.values.tolist() == [1, 1, 4]
    assert timed.events.values.tolist() == [3, 5, 1, 1, 4]
    assert "recurs in 3 rows" in timed.notes[-1]
    untimed = read_content(tmp_path, content, columns=["user", "item", "rating"])
    assert untimed.ratings.values.tolist() == [5, 1, 4]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], "row 2: the time '01/02/2024' is ambiguous"),
        (["13/02/2024", "02/14/2024"], "row 3: .* day/month order"),
        (["2024-01-02", "2024-02-31"], "row 3: .* is not a date"),
        (["2024-01-02", "now"], "row 3: .* is not a date"),
        (["1000000000", ""], "row 3: the time is missing"),
    ],
)
def test_invalid_times_are_rejected_only_when_required(times, message, tmp_path):
    dataset = read_content(tmp_path, "user,item,rating,date\na,x,1,{}\nb,x,2,{}\n".format(*times))
    assert dataset.ratings.times is None
    assert re.search(message, dataset.time_problem)
    with pytest.raises(mm.InputError, match=f"{message}.*has two ratings"):
        read_content(tmp_path, "user,item,rating,date\na,x,1,{}\na,x,2,{}\n".format(*times))


def test_held_out_file_extends_training_vocabulary(tmp_path):
    test = write_file(tmp_path, format_csv(ROWS[20:], "\t"), "test.tsv")
    dataset = mm.read_dataset(
        write_file(tmp_path, format_csv([HEADER, *ROWS[:20]]), "train.csv"), test
    )
    assert_rows_equal(dataset)
    assert dataset.name == "train.csv"
    assert set(dataset.ratings.times[dataset.given_test]) == {int(row[3]) for row in ROWS[20:]}


def test_overlapping_test_file_is_rejected(tmp_path):
    train = write_file(tmp_path, format_csv(ROWS[:100]), "train.csv")
    test = write_file(tmp_path, format_csv([*ROWS[100:], ROWS[50], ROWS[7]]), "test.csv")
    with pytest.raises(
        mm.InputError, match=r"test.csv, row 14[12]: .*train.csv, row (51|8)\..* 2 pairs"
    ):
        mm.read_dataset(train, test)


def test_held_out_file_with_reformatted_ids_is_rejected(tmp_path):
    train = write_file(tmp_path, "a,007,1\nb,012,2\n", "train.csv")
    with pytest.raises(mm.InputError, match=r"no item matches .* '12.0' here is '012' there"):
        mm.read_dataset(train, write_file(tmp_path, "a,12.0,3\n"))
    new_users = mm.read_dataset(train, write_file(tmp_path, "c,007,3\n"))
    assert new_users.notes[-1] == "No user of ratings.csv is in the training file."


def test_size_limits_are_enforced(tmp_path, monkeypatch):
    with pytest.raises(mm.InputError, match="longer than the limit of 16 MiB, after row 241"):
        read_content(tmp_path, CLEAN_CSV.encode() + b"x" * (18 << 20))
    monkeypatch.setattr(limits, "MAX_ROWS", 239)
    for content in (CLEAN_CSV, pd.DataFrame(ROWS, columns=HEADER).to_parquet()):
        with pytest.raises(mm.InputError, match="limit of 239 rows"):
            read_content(tmp_path, content)
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 4000)
    for content in (CLEAN_CSV, gzip.compress(CLEAN_CSV.encode(), mtime=0)):
        with pytest.raises(mm.InputError, match=r"exceeds the limit of .* GiB"):
            read_content(tmp_path, content)


def test_excessive_compression_ratio_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_RATIO_CHECK_BYTES", 1 << 20)
    content = b"1,1,1\n" * 500_000
    for compressed in (gzip.compress(content, mtime=0), build_zip({"ratings.csv": content})):
        with pytest.raises(mm.InputError, match=r"compression ratio .* 250"):
            read_content(tmp_path, compressed)
