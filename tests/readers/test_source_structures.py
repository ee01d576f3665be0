"""Lists, sparse matrices, JSON documents, pandas' index, shards, and split directories."""

import gzip
import io
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import matchmark as mm
from matchmark.errors import InputError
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
from support import build_zip, run_cli

CASES = Path(__file__).parents[1] / "cases"
FRAME = pd.DataFrame(ROWS, columns=HEADER).astype({"rating": float, "timestamp": int})
LISTS = {"1": [11, 12, 13], "2": [14], "3": [12, 15, 16, 17, 18], "4": [19, 11], "5": [20, 21, 13]}
PAIRS = sorted((user, str(item), 1) for user, items in LISTS.items() for item in items)
MATRIX = np.array([[5, 0, 3], [0, 4, 0], [3, 0, 2]])


def get_triples(data, keep=slice(None)):
    events = data.events
    rows = zip(events.users[keep], events.items[keep], events.values[keep], strict=True)
    return sorted((data.user_ids[user], data.item_ids[item], value) for user, item, value in rows)


def get_entries(first):
    return [(str(r + first), str(c + first), MATRIX[r, c]) for r, c in np.argwhere(MATRIX)]


def format_lists(outer=" ", inner=" ", end="\n"):
    return "".join(f"{u}{outer}{inner.join(map(str, items))}{end}" for u, items in LISTS.items())


def write_files(root, files):
    for name, content in files.items():
        write_file(root, content, name)
    return root


def add_header(rows):
    return format_csv([HEADER, *rows])


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("adjacency.txt", {}, (CASES / "adjacency.txt").read_text().count(" ")),
        ("ratings.mtx", {}, 32),
        ("ratings.npz", {}, 32),
        ("spark.parquet", {}, 60),
        ("records.json", {}, 6),
        ("matrix-pandas.parquet", {"wide": True}, 1200),
    ],
)
def test_case_file_has_expected_event_count(name, options, count):
    assert len(mm.read_dataset(CASES / name, **options).events) == count


def test_named_range_index_is_feature_key():
    data = mm.read_dataset(CASES / "plain.csv", items=CASES / "items-pandas.parquet")
    runtimes = pd.read_parquet(CASES / "items-pandas.parquet")["runtime"]
    expected = [runtimes[int(item)] for item in data.item_ids]
    assert data.events.item_features.numbers[:, 0].tolist() == expected


def test_euro_sign_is_decoded_as_utf8():
    bids, queries = CASES / "euro-bids.csv", CASES / "euro-queries.txt"
    assert "95.00" in run_cli("ads", "--bids", bids, "--queries", queries, "-p", "greedy").out


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_single_euro_sign_late_in_block_is_decoded(encoding, tmp_path):
    lines = "".join(f"user {n},item {n % 50},3\n" for n in range(50_000)) + "a,€5 card,4\n"
    assert "€5 card" in read_content(tmp_path, lines.encode(encoding)).item_ids


@pytest.mark.parametrize("source", ["data", "test", "items", "directory"])
def test_git_lfs_pointer_is_rejected(source, tmp_path):
    pointer, sources = CASES / "lfs-pointer.csv", {"data": CASES / "plain.csv"}
    write_files(tmp_path, {"ratings.csv": pointer.read_bytes(), "links.csv": "a,b\n"})
    with pytest.raises(InputError, match="Git LFS pointer"):
        mm.read_dataset(
            **sources | ({"data": tmp_path} if source == "directory" else {source: pointer})
        )


@pytest.mark.parametrize(
    "content",
    [
        *(format_lists(separator, separator) for separator in (" ", "\t", ",", ";", ", ", "::")),
        *(format_lists(*pair) for pair in ("\t,", "\t ", ", ", " ,", ",|", (": ", " "), ":,")),
        format_lists(end=" \r\n\r\n"),
        "user,items\n" + format_lists(',"[', ", ", ']"\n'),
        "".join(json.dumps({"user": u, "items": items}) + "\n" for u, items in LISTS.items()),
        pd.DataFrame({"user": list(LISTS), "items": list(LISTS.values())}).to_parquet(),
    ],
    ids=lambda content: repr(content[:14]),
)
def test_adjacency_lists_are_detected(content, tmp_path):
    data = read_content(tmp_path, content)
    assert get_triples(data) == PAIRS
    assert data.events.implicit
    assert data.events.times is None
    assert any("--layout sequences" in note for note in data.notes)


@pytest.mark.parametrize(
    "content",
    [
        "1 10 5\n2 11\n3 12 4\n4 13 2\n",
        "1 10 5\n2 11\n3 12 4 9 9\n4 13 2\n" + "".join(f"{n} {n}7 3\n" for n in range(5, 30)),
        "".join(f"{n // 3} {n} {n % 5 + 1}{' 978300760' * (n % 2)}\n" for n in range(40)),
        "".join(f"{n} {n}7 {n % 5 + 1} {'so good ' * (n % 4)}\n" for n in range(40)),
        "milk,bread\nbread,eggs,tea,jam,rice\ntea,milk,jam\njam,rice,oil,tea\n",
    ],
    ids=["one short row", "two ragged rows", "some times", "prose", "baskets"],
)
def test_ragged_tables_are_not_read_as_lists(content, tmp_path):
    with pytest.raises(InputError):
        read_content(tmp_path, content)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 4), st.lists(st.integers(1, 6), max_size=5)), max_size=8))
def test_sequences_layout_preserves_order(tmp_path_factory, lines):
    lines = [(1, [2, 2]), *lines]
    content = "".join(" ".join(map(str, [user, *items])) + "\n" for user, items in lines)
    data = read_content(tmp_path_factory.mktemp("lines"), content, layout="sequences")
    events = data.events
    assert events.undated
    for user, name in enumerate(data.user_ids):
        is_user = events.users == user
        actual = [
            int(data.item_ids[i]) for i in events.items[is_user][events.times[is_user].argsort()]
        ]
        assert actual == [
            item for line_user, items in lines if str(line_user) == name for item in items
        ]
    assert set(data.user_ids) == {str(user) for user, items in lines if items}


def test_held_out_file_inherits_training_layout(tmp_path):
    data = mm.read_dataset(
        write_files(tmp_path, {"train": format_lists(), "test": "1 30 4\n2 31 5\n3\n"})
    )
    assert [t[:2] for t in get_triples(data, data.given_test)] == [
        ("1", "30"), ("1", "4"), ("2", "31"), ("2", "5"),
    ]  # fmt: skip
    assert any("1 row with no item" in note for note in data.notes)


def test_layout_option_rejects_ratings_table(tmp_path):
    with pytest.raises(InputError, match="without --layout"):
        read_content(tmp_path, CLEAN_CSV, layout="lists")


def serialize_matrix(write, matrix, **options):
    write(stream := io.BytesIO(), matrix, **options)
    return stream.getvalue()


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_variants_are_read(symmetry, tmp_path):
    sparse = scipy.sparse.coo_array(MATRIX)
    content = serialize_matrix(scipy.io.mmwrite, sparse, symmetry=symmetry)
    assert get_triples(read_content(tmp_path, gzip.compress(content, mtime=0))) == get_entries(1)
    dense = serialize_matrix(scipy.io.mmwrite, MATRIX, symmetry=symmetry)
    assert get_triples(read_content(tmp_path, dense, unrated=0)) == get_entries(1)
    pattern = read_content(
        tmp_path, serialize_matrix(scipy.io.mmwrite, sparse, symmetry=symmetry, field="pattern")
    )
    assert pattern.events.implicit
    assert get_triples(pattern) == [(row, column, 1) for row, column, _ in get_entries(1)]


def test_dense_matrix_zeros_require_unrated_option(tmp_path):
    matrix = np.arange(200).reshape(10, 20) % 12
    with pytest.raises(InputError, match="--unrated 0"):
        read_content(tmp_path, serialize_matrix(scipy.io.mmwrite, matrix * (matrix < 6)))


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo"])
def test_npz_sparse_formats_are_read(sparse_format, tmp_path):
    matrix = scipy.sparse.coo_array(MATRIX[:2]).asformat(sparse_format)
    assert (
        get_triples(read_content(tmp_path, serialize_matrix(scipy.sparse.save_npz, matrix)))
        == get_entries(0)[:3]
    )


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
@pytest.mark.parametrize("indent", [0, 2])
def test_json_document_orients_are_read(orient, indent, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 2000)
    monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 1024)
    assert_rows_equal(read_content(tmp_path, FRAME.to_json(orient=orient, indent=indent)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n", "Matrix Market"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n3 1 4\n", "Matrix Market"),
        (
            b"%%MatrixMarket matrix coordinate complex general\n2 2 1\n1 1 4 1\n",
            "real numbers.*complex",
        ),
        (serialize_matrix(np.savez, MATRIX), "save_npz"),
        (serialize_matrix(lambda file, a: np.savez(file, format=a), np.array([{}])), "save_npz"),
        ('[{"user": 1, "item": 2},', "JSON cannot be read"),
        ('[{"user": 1, "item": 2}, 3]', "array of objects"),
        ('{"ann": {"heat": 4}, "bob": {"up": 2}}', "array of objects"),
        ("[]", "empty"),
    ],
    ids=range(9),
)
def test_invalid_matrix_or_json_is_rejected(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content)


@pytest.fixture(params=["frame", "parquet"])
def to_source(request, tmp_path):
    return lambda frame: (
        frame if request.param == "frame" else write_file(tmp_path, frame.to_parquet())
    )


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_index("user"),
        FRAME.set_index(["user", "item"]),
        FRAME.set_index("user", drop=False),
        FRAME.sample(frac=1, random_state=0),
        FRAME.set_axis(range(5, 245)),
        FRAME.rename_axis("row"),
    ],
    ids=range(6),
)
def test_long_table_accepts_pandas_index(frame, to_source):
    assert_rows_equal(mm.read_dataset(to_source(frame)))


@pytest.mark.parametrize("name", [None, "who"])
@pytest.mark.parametrize("index", [range(7, 10), [9, 4, 70], ["a", "b", "c"]])
def test_wide_matrix_uses_pandas_index_as_user_ids(index, name, to_source):
    frame = pd.DataFrame(MATRIX, index, ["0", "1", "2"]).rename_axis(name)
    expected = sorted((str(index[int(row)]), *rest) for row, *rest in get_entries(0))
    assert get_triples(mm.read_dataset(to_source(frame), wide=0)) == expected


@pytest.mark.parametrize(
    "arrow_type", [pa.decimal128(38, 0), pa.decimal128(38, 10), pa.decimal256(50, 2)]
)
def test_decimal_ids_are_read_as_integers(arrow_type, tmp_path):
    ids = pa.array([Decimal(0), Decimal(10**20 + 1)], arrow_type)
    table = pa.table({"user": ids, "item": ids, "rating": [Decimal("3.50"), Decimal(4)]})
    pq.write_table(table, tmp_path / "r.parquet")
    long_id = str(10**20 + 1)
    for source in (tmp_path / "r.parquet", table.to_pandas()):
        assert get_triples(mm.read_dataset(source)) == [("0", "0", 3.5), (long_id, long_id, 4)]


def test_duplicate_parquet_column_names_require_columns_option(tmp_path):
    table = pa.table([["a"], ["b"], [1], [5]], names=["user", "item", "rating", "rating"])
    pq.write_table(table, path := tmp_path / "r.parquet")
    with pytest.raises(InputError, match="--columns"):
        mm.read_dataset(path)
    assert get_triples(mm.read_dataset(path, columns="1,2,4")) == [("a", "b", 5)]


SHARDED_TABLES = {
    "spark": {
        "part-00000-ab.csv": "",
        "part-00001-ab.csv": add_header(ROWS[:100]),
        "part-00002-ab.csv": add_header([]),
        "part-00003-ab.csv.gz": gzip.compress(add_header(ROWS[100:]).encode(), mtime=0),
        "_SUCCESS": "",
        ".part-00001-ab.csv.crc": "x",
    },
    "no header": {"part-00000": format_csv(ROWS[:239]), "part-00001": format_csv(ROWS[239:])},
    "another order": {
        "2024-01.csv": add_header(ROWS[:9]),
        "2024-02.csv": format_csv([row[::-1] for row in [HEADER, *ROWS[9:]]]),
    },
    "keys": {
        f"rating={rating}/data.csv": rows.drop(columns="rating").to_csv(index=False)
        for rating, rows in FRAME.groupby("rating")
    },
    "beside another table": {
        "ratings.parquet/part.0.parquet": FRAME[:50].to_parquet(),
        "ratings.parquet/part.1.parquet": FRAME[50:].to_parquet(),
        "links.csv": "a,b\n",
    },
}


@pytest.mark.parametrize("layout", SHARDED_TABLES)
def test_shards_are_read_as_one_table(layout, tmp_path):
    assert_rows_equal(mm.read_dataset(write_files(tmp_path / "parts", SHARDED_TABLES[layout])))
    assert_rows_equal(read_content(tmp_path, build_zip(SHARDED_TABLES[layout])))


def test_pandas_partitioned_parquet_is_read(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["user"])
    assert_rows_equal(mm.read_dataset(tmp_path))


def test_shards_with_different_columns_are_rejected(tmp_path):
    write_files(tmp_path, {"part-0.csv": "user,item\na,b\n", "part-1.csv": CLEAN_CSV})
    with pytest.raises(InputError, match=r"part-1.csv: its columns \(user, item, rating"):
        mm.read_dataset(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "test_ratings.csv", "valid.csv"),
        ("ml.train.rating", "ml.test.rating", "ml.test.negative"),
        ("u1.base", "u1.test", "u1.valid"),
        ("trainSet.txt", "testSet.txt", "devSet.txt"),
        ("train/ratings.csv", "test/ratings.csv", "validation/ratings.csv"),
        ("split=train/a.csv", "split=test/a.csv", "split=val/a.csv"),
    ],
)
def test_split_directory_selects_training_and_test_files(names, tmp_path):
    contents = map(add_header, (ROWS[:200], ROWS[200:230], ROWS[230:]))
    directory = write_files(tmp_path / "data", dict(zip(names, contents, strict=True)))
    data = mm.read_dataset(directory)
    assert_rows_equal(data, ROWS[:230])
    assert data.given_test.sum() == 30
    assert "Read {} for training and {} for testing; ignored {}.".format(*names) in data.notes
    replaced = mm.read_dataset(directory, test=write_file(tmp_path, add_header(ROWS[230:])))
    assert_rows_equal(replaced, ROWS[:200] + ROWS[230:])


def test_split_directory_case_uses_test_ratings():
    data = mm.read_dataset(CASES / "folder-pick")
    assert data.given_test.sum() == len(pd.read_csv(CASES / "folder-pick/test_ratings.csv"))


def test_directory_with_several_folds_is_rejected(tmp_path):
    names = [f"{subset}_{fold}.csv" for subset in ("train", "test") for fold in (1, 2)]
    with pytest.raises(InputError, match="one pair to --data and --test"):
        mm.read_dataset(write_files(tmp_path, dict.fromkeys(names, CLEAN_CSV)))


@pytest.mark.parametrize(
    ("name", "n_events", "n_test"),
    [
        ("shop", 172_006, 0),
        ("gowalla", 810_128 + 217_242, 217_242),
        ("ncf-ml-1m", 994_169 + 6040, 6040),
        ("filmtrust", 35_497 - 3, 0),
        ("lastfm", 92_834, 0),
        ("ml-1m", 1_000_209, 0),
        ("ml-100k", 100_000, 0),
        ("movietweetings-100k", 100_000, 0),
        ("sequences/beauty.txt.gz", 198_502, 0),
        ("sequences/toys.txt.gz", 167_597, 0),
        ("sequences/lastfm.txt.gz", 52_551, 0),
        ("sequences/ml-1m.txt.gz", 999_611, 0),
    ],
)
def test_published_dataset_has_expected_counts(name, n_events, n_test, real_data):
    data = mm.read_dataset(real_data / name, implicit=name == "lastfm")
    assert len(data.events) == n_events
    assert (0 if data.given_test is None else data.given_test.sum()) == n_test
    if sizes := {"shop": (4000, 1194), "gowalla": (29_858, 40_981)}.get(name):
        assert (len(data.user_ids), len(data.item_ids)) == sizes
    assert name != "shop" or data.events.item_features is not None
