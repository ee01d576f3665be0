"""Every supported encoding of the same ratings gives the same data set."""

import bz2
import csv
import gzip
import json
import lzma
import subprocess
import sys
import unicodedata
from datetime import UTC, datetime, timedelta, timezone

import openpyxl
import pandas as pd
import pytest

import matchmark as mm
from matchmark.readers.interactions import sorting
from matchmark.readers.storage import text
from matchmark.readers.table import table
from readers.samples import (
    CLEAN_CSV,
    HEADER,
    ROWS,
    assert_rows_equal,
    format_csv,
    read_content,
    write_file,
)
from support import build_reproducible_xlsx, build_zip

TABLE = [HEADER, *ROWS]
SEPARATORS = ("\t", ";", "|", "::", " ")
COMMA_DECIMALS = [[u, i, r.replace(".", ","), t] for u, i, r, t in ROWS]


def build_export_zip(content):
    return build_zip({"export/my data.csv": content, "__MACOSX/export/._my data.csv": "junk"})


def make_frame():
    return pd.DataFrame(ROWS, columns=HEADER).astype({"rating": float, "timestamp": int})


def build_workbook(above=(), left=0):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("Ratings")
    typed = [[u, i, float(r), to_datetime(t).replace(tzinfo=None)] for u, i, r, t in ROWS]
    for row in [*above, HEADER, *typed]:
        sheet.append([None] * left + row)
    return build_reproducible_xlsx(book.save)


def to_datetime(seconds):
    return datetime.fromtimestamp(int(seconds), UTC)


def format_times(format_time):
    return format_csv([HEADER, *([u, i, r, format_time(t)] for u, i, r, t in ROWS)])


def format_dates(pattern):
    return format_times(lambda t: to_datetime(t).strftime(pattern))


def add_header(*names):
    return format_csv([list(names), *ROWS])


FORMATS = {
    "clean": lambda: CLEAN_CSV,
    **{f"separator {s!r}": lambda s=s: format_csv(TABLE, s) for s in SEPARATORS},
    **{f"no header {s!r}": lambda s=s: format_csv(ROWS, s) for s in (",", *SEPARATORS)},
    "aligned columns": lambda: "".join(f" {u:>22} {i:<9}\t{r:>6} {t} \n" for u, i, r, t in TABLE),
    "decimal commas": lambda: format_csv([HEADER, *COMMA_DECIMALS], ";"),
    "decimal commas, no header": lambda: format_csv(COMMA_DECIMALS, ";"),
    "quoted decimal commas": lambda: format_csv([HEADER, *COMMA_DECIMALS]),
    "all quoted": lambda: format_csv(TABLE, quoting=csv.QUOTE_ALL),
    "space after comma": lambda: format_csv(TABLE, ", "),
    "space before quote": lambda: format_csv([[f'"{c}"' for c in row] for row in TABLE], ", "),
    "title rows": lambda: "Ratings, exported today\nSource:,shop\n\n" + CLEAN_CSV,
    "title row, no header": lambda: "My ratings\n" + format_csv(ROWS),
    "comments": lambda: "# made by a script, with care\n# more\n" + format_csv(ROWS, "\t"),
    "sep line": lambda: "sep=;\n" + format_csv(TABLE, ";"),
    "group names": lambda: "Who,What,Rating,\n" + CLEAN_CSV,
    "blank rows": lambda: "\n" + CLEAN_CSV.replace("\n", "\n\n", 9) + "  \n,,,\n\n",
    "separator ends rows": lambda: CLEAN_CSV.replace("\n", ",\n"),
    "separator ends data rows": lambda: format_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "row names": lambda: format_csv([HEADER, *([str(n), *row] for n, row in enumerate(ROWS))]),
    "crlf": lambda: CLEAN_CSV.replace("\n", "\r\n"),
    "cr": lambda: CLEAN_CSV.replace("\n", "\r"),
    "mixed line ends": lambda: CLEAN_CSV.replace("\n", "\r\n", 50),
    "no last line end": lambda: CLEAN_CSV.rstrip(),
    **{
        encoding: lambda encoding=encoding: CLEAN_CSV.encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
    },
    "decomposed accents": lambda: unicodedata.normalize("NFD", CLEAN_CSV[:2000]) + CLEAN_CSV[2000:],
    "gzip": lambda: gzip.compress(CLEAN_CSV.encode(), mtime=0),
    "bzip2": lambda: bz2.compress(CLEAN_CSV.encode()),
    "xz": lambda: lzma.compress(CLEAN_CSV.encode()),
    "zip": lambda: build_export_zip(CLEAN_CSV),
    "parquet": lambda: make_frame().to_parquet(),
    "zipped parquet": lambda: build_export_zip(make_frame().to_parquet()),
    "xlsx": build_workbook,
    "xlsx with titles": lambda: build_workbook([["Ratings"], []], left=1),
    "json lines": lambda: "\n".join(
        json.dumps({"stars": float(r), "user_id": u, "asin": i, "ts": int(t), "extra": {"a": [1]}})
        for u, i, r, t in ROWS
    ),
    "movielens names": lambda: add_header("userId", "movieId", "rating", "timestamp"),
    "book-crossing names": lambda: add_header("User-ID", "ISBN", "Book-Rating", "Date"),
    "spaced names": lambda: add_header(" CUSTOMER ID ", "movie_id", "Stars (1-5)", "Time"),
    "recbole names": lambda: add_header(
        "user_id:token", "item_id:token", "rating:float", "ts:float"
    ),
    "columns reversed": lambda: format_csv([row[::-1] for row in TABLE]),
    "pandas index": lambda: make_frame().to_csv(),
    "reviews": lambda: format_csv(
        [[*HEADER, "title", "review"], *([*r, "A|B", 'Good,\n"very", good, 5, x'] for r in ROWS)]
    ),
    "milliseconds": lambda: format_times(lambda t: t + "123"),
    "nanoseconds": lambda: format_times(lambda t: t + "0" * 9),
    "fractional seconds": lambda: format_times(lambda t: t + ".25"),
    "spreadsheet days": lambda: format_times(lambda t: str(int(t) // 86_400 + 25_569)),
    "time zone": lambda: format_times(
        lambda t: to_datetime(t).astimezone(timezone(timedelta(hours=5.5))).isoformat()
    ),
    **{
        pattern: lambda pattern=pattern: format_dates(pattern)
        for pattern in (
            "%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d", "%Y%m%d%H%M%S",
            "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%y", "%d %b %Y", "%B %d, %Y",
        )
    },
}  # fmt: skip


@pytest.mark.parametrize("format_name", FORMATS)
def test_each_format_reads_as_clean_csv(format_name, tmp_path):
    dataset = read_content(tmp_path, FORMATS[format_name]())
    assert_rows_equal(dataset)
    assert not dataset.ratings.implicit


@pytest.mark.parametrize(
    "format_name",
    ["clean", "cr", "crlf", "utf-16", "reviews", "blank rows", "json lines", "%d.%m.%y"],
)
def test_result_is_independent_of_block_size(format_name, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 1024)
    monkeypatch.setattr(text, "BLOCK_BYTES", 62)
    monkeypatch.setattr(table, "_ENCODING_BATCH_SIZE", 50)
    monkeypatch.setattr(sorting, "_BATCH_SIZE", 50)
    assert_rows_equal(read_content(tmp_path, FORMATS[format_name]()))


def test_sorting_falls_back_to_argsort_on_key_overflow(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "_KEY_BITS", 8)
    assert_rows_equal(read_content(tmp_path, CLEAN_CSV))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_after_first_block(encoding, tmp_path):
    lines = "".join(f"user {n},item {n % 50},3\n" for n in range(9000)) + "Zoë,Amélie,4\n"
    assert "Zoë" in read_content(tmp_path, lines.encode(encoding)).user_ids


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        lambda f: f.set_index(["user", "item"]),
        lambda f: f.set_axis(range(4), axis=1),
        lambda f: f.set_axis(range(500, 740)[::-1]),
        lambda f: f.astype({"user": "category", "item": object, "rating": "float32"}),
        lambda f: f.assign(timestamp=pd.to_datetime(f.timestamp, unit="s")),
        lambda f: f.assign(
            timestamp=pd.to_datetime(f.timestamp, unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
        ),
        lambda f: f.assign(user=[int(u) if u[0] in "17" else u for u in f.user]),
    ],
)
def test_dataframe_variants_read_as_clean_csv(transform):
    assert_rows_equal(mm.read_dataset(transform(make_frame())))


def test_integral_float_ids_are_read_as_integers():
    data = pd.DataFrame({"user": [12345678901.0, 2.0], "item": [7, 2**62], "rating": [1, 2]})
    dataset = mm.read_dataset(data)
    assert (dataset.user_ids, dataset.item_ids) == (["2", "12345678901"], ["7", str(2**62)])


def test_ids_are_whitespace_normalized(tmp_path):
    assert read_content(tmp_path, "Al B,x,1\nAl\N{NO-BREAK SPACE}B ,y,2\n").user_ids == ["Al B"]


def test_long_json_numbers_keep_all_digits(tmp_path):
    lines = "".join(f'{{"user": {10**30 + n}, "item": 1, "rating": 2}}\n' for n in (1, 2))
    assert read_content(tmp_path, lines).user_ids == [str(10**30 + 1), str(10**30 + 2)]


def test_notes_report_assumptions(tmp_path):
    assert read_content(tmp_path, CLEAN_CSV).notes == ()
    assert read_content(tmp_path, "My ratings\n" + format_csv(ROWS)).notes == (
        "ratings.csv: skipped 1 row above the table.",
        "No header: assumed the columns user, item, rating, time.",
    )


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (["when", "what", "who", "liking"], "who,what,liking,when"),
        (["when", "what", "who", "liking"], "3,2,4,1"),
        (["when", "what", "who", "liking"], "time,item,user,rating"),
        (["when", "what", "who", "liking"], "item=What,user=3,rating=liking,time=when"),
        (["time", "item", "user", "rating"], "user,item,rating,time"),
        (["time", "item", "user", "rating"], "time,item,user,rating"),
        (["rating", "item", "user", "score"], "user,item,score,rating"),
        (None, "time,item,user,rating"),
        (None, "timestamp,item,user,rating"),
        (None, "3,2,4,1"),
    ],
)
def test_columns_option_accepts_each_form(header, columns, tmp_path):
    rows = [[t, i, u, r] for u, i, r, t in ROWS]
    content = format_csv([header, *rows] if header else rows)
    assert_rows_equal(read_content(tmp_path, content, columns=columns.split(",")))


def test_columns_option_skips_placeholder(tmp_path):
    content = format_csv([["x", *row] for row in ROWS])
    assert_rows_equal(
        read_content(tmp_path, content, columns=["-", "user", "item", "rating"]), times=False
    )


def test_log_without_ratings_is_implicit(tmp_path):
    rows = [[u, i, "1", t] for u, i, _, t in ROWS]
    dataset = read_content(tmp_path, format_csv([[u, i, t] for u, i, _, t in TABLE]))
    assert_rows_equal(dataset, rows)
    assert dataset.ratings.implicit
    assert_rows_equal(
        read_content(tmp_path, format_csv([row[:2] for row in ROWS])), rows, times=False
    )


def test_play_counts_accept_thousands_separators(tmp_path):
    content = 'user,artist,plays\na,x,"1,200,000"\na,y,0\nb,x,"2,500"\n'
    dataset = read_content(tmp_path, content, implicit=True)
    assert dataset.ratings.implicit
    assert dataset.ratings.values.tolist() == [1_200_000, 2500]
    assert "1 row with a count of 0" in dataset.notes[0]


def test_reading_csv_imports_no_pandas_numba_or_scipy(tmp_path):
    path = write_file(tmp_path, gzip.compress(FORMATS["blank rows"]().encode(), mtime=0))
    script = (
        "import sys, matchmark; matchmark.read_dataset(sys.argv[1]);"
        "print({'pandas', 'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b"set()"
