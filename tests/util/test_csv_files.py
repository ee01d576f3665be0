"""CSV encoding: round trips, quoting and batching."""

import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matchmark._util import csv_files
from matchmark._util.csv_files import DictionaryColumn, encode_csv


def encode_text(columns):
    return b"".join(encode_csv(columns)).decode()


@given(st.text(min_size=1), st.lists(st.tuples(st.text(), st.floats()), max_size=8))
def test_header_ids_and_floats_round_trip(name, rows):
    ids = DictionaryColumn(np.arange(len(rows)), [text for text, _ in rows])
    values = np.array([value for _, value in rows])
    text = encode_text({"id": ids, f"_{name}": values})
    header, *actual = csv.reader(io.StringIO(text, newline=""))
    assert header == ["id", f"_{name}"]
    assert [cells[0] for cells in actual] == ids.texts
    assert [cells[1] == "" for cells in actual] == np.isnan(values).tolist()
    np.testing.assert_array_equal([float(cells[1] or "nan") for cells in actual], values)


@pytest.mark.parametrize("batch_size", [2, 100])
def test_output_is_unquoted_if_no_written_cell_needs_quotes(monkeypatch, batch_size):
    monkeypatch.setattr(csv_files, "_ROW_BATCH_SIZE", batch_size)
    columns = {
        "id": DictionaryColumn(np.array([0, 2, 3], np.int32), ["a b", "unused,", "", "007"]),
        "rank": np.arange(3),
        "score": np.array([0.1, np.nan, 4], np.float32),
    }
    assert encode_text(columns) == "id,rank,score\na b,0,0.1\n,1,\n007,2,4\n"


@pytest.mark.parametrize("text", ["a,b", 'a"b', "a\nb", "a\rb"])
def test_special_character_quotes_only_string_cells(text):
    columns = {"id": DictionaryColumn(np.arange(2), ["c", text]), "rank": np.arange(2)}
    escaped = text.replace('"', '""')
    assert encode_text(columns) == f'id,rank\n"c",0\n"{escaped}",1\n'


def test_encoding_does_not_import_pandas():
    script = """
import sys, numpy as np
from matchmark._util.csv_files import DictionaryColumn, encode_csv
list(encode_csv({"id": DictionaryColumn(np.arange(2), ["a", ","]), "x": np.array([1, np.nan])}))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
