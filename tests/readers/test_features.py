"""Feature tables with malformed numbers, dates and keys."""

import re
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from support import CASES

NAN = float("nan")


def read_with_items(
    directory, items, ratings="user,item,rating\na,m1,1\nb,m2,2\na,m3,3\n", **options
):
    (directory / "r.csv").write_text(ratings)
    (directory / "about.csv").write_text(items)
    return mm.read_dataset(directory / "r.csv", items=directory / "about.csv", **options)


def get_numbers(data):
    return data.events.item_features.numbers[np.argsort(data.item_ids), 0].tolist()


@pytest.mark.parametrize(
    ("name", "cells", "expected", "n_invalid"),
    [
        ("year", "1990|n.d.|NA", [1990, NAN, NAN], 1),
        ("price", "$5|ask|ask", [5, NAN, NAN], 2),
        ("height", "1.5|inf|2", [1.5, NAN, 2], 1),
        ("year", "-750|34759|c. 1990", [-750, 1995, 1990], 0),
        ("release_date", "34759|36526.5|9862", [1995, 2000, 1926], 0),
        ("release_date", "1995|19960301|01-Jan-1997", [1995, 1996, 1997], 0),
        ("release_date", "1995-03-01|soon|0", [1995, NAN, NAN], 2),
    ],
)
def test_invalid_numeric_features_are_missing_and_counted(
    tmp_path, name, cells, expected, n_invalid
):
    rows = [f"m{n},{cell}\n" for n, cell in enumerate(cells.split("|"), start=1)]
    data = read_with_items(tmp_path, f"item,{name}\n" + "".join(rows))
    assert get_numbers(data) == pytest.approx(expected, nan_ok=True)
    counts = re.findall(rf"Read (\d) cells? of '{name}' as missing.* row 3", " ".join(data.notes))
    assert counts == ([str(n_invalid)] if n_invalid else [])


@given(st.dates(date(1907, 1, 1), date(2150, 1, 1)))
def test_spreadsheet_day_number_is_converted_to_year(tmp_path_factory, day):
    number = 36526 + (day - date(2000, 1, 1)).days
    data = read_with_items(tmp_path_factory.mktemp("days"), f"item,released\nm1,{number}\n")
    assert get_numbers(data)[0] == day.year


def test_atomic_files_accept_non_numeric_year():
    data = mm.read_dataset(CASES / "atomic")
    missing = np.isnan(data.events.item_features.numbers[:, 0])
    assert np.array(data.item_ids)[missing].tolist() == ["108"]
    assert any("1 cell" in note and "'n.d.'" in note for note in data.notes)


def test_unmatched_feature_ids_error_gives_valid_columns_advice():
    files = {"data": CASES / "reviews2023.jsonl", "items": CASES / "meta2023.jsonl"}
    with pytest.raises(mm.InputError, match="item=parent_asin") as error_info:
        mm.read_dataset(**files)
    data = mm.read_dataset(**files, columns=str(error_info.value).split("--columns ")[1].split(","))
    assert dict(data.columns).keys() == {"user", "item", "rating", "time"}
    assert all(title.startswith("Thing") for title in data.titles)


def test_partly_matched_feature_ids_produce_advice_note(tmp_path):
    ratings = "user,asin,parent_asin,rating\na,m1,m1,1\nb,m2-red,m2,2\n"
    data = read_with_items(tmp_path, "parent_asin,price\nm1,1\nm2,2\n", ratings)
    assert data.notes[-1].endswith("--columns user=user,item=parent_asin,rating=rating")


def test_feature_key_is_inferred_from_values_or_ratings_header(tmp_path):
    data = read_with_items(tmp_path, "id,code,price\n1,m3,30\n2,m1,10\n3,m2,20\n")
    assert get_numbers(data) == [10, 20, 30]
    assert any("inferred item ids from 'code'" in note for note in data.notes)

    ratings, columns = "user,ref,rating\na,1,1\nb,2,2\n", ["user", "ref", "rating"]
    data = read_with_items(tmp_path, "id,ref,price\n1,2,20\n2,1,10\n", ratings, columns=columns)
    assert get_numbers(data) == [10, 20]


def test_numeric_feature_is_not_inferred_as_key(tmp_path):
    ratings = "user,item,rating,helpful\na,1,1,7\nb,2,2,8\n"
    with pytest.raises(mm.InputError, match=r"match no item.* name it item_id"):
        read_with_items(tmp_path, "id,runtime\n7,1\n8,2\n", ratings)


def test_average_rating_is_excluded_but_age_rating_is_kept(tmp_path):
    header = "item,age_rating,average_rating,percentage_rating,star_total\n"
    data = read_with_items(tmp_path, header + "m1,12,4.1,82,30\nm2,16,3.5,70,41\n")
    assert data.events.item_features.number_names == ("agerating",)
