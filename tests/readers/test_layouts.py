"""Published directory and archive layouts, matrices, and feature tables, with synthetic data."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from readers.samples import (
    CLEAN_CSV,
    ITEMS,
    ROWS,
    USERS,
    assert_rows_equal,
    format_csv,
    get_flags,
    read_content,
    write_file,
)
from support import reset_modification_times

TITLES = ['"Amélie", Again (2001)', "Plain (1990)"]
GENRE_FLAGS = [["0", "1", *"0" * 16, "1"], ["1", *"0" * 18]]
LAYOUTS = {
    "ml-100k": {
        "u.data": format_csv(ROWS, "\t"),
        "u1.base": format_csv(ROWS[:9], "\t"),
        "u.item": "".join(
            "|".join([item, title.replace('"', ""), "01-Jan-1995", "", "http://a.test", *flags])
            + "\n"
            for item, title, flags in zip(ITEMS, TITLES, GENRE_FLAGS, strict=False)
        ).encode("latin-1"),
        "u.user": "007|24|M|technician|85711\n7|53|F|other|T8H1N\n",
        "README": "About",
    },
    "ml-10m": {
        "ratings.dat": format_csv(ROWS, "::"),
        "movies.dat": f"0104257::{TITLES[0]}::Action|Western\n104257::{TITLES[1]}::Drama\n",
        "users.dat": "007::M::25::10::48067\n7::F::56::16::70072\n",
        "tags.dat": '7::0104257::"quirky::1\n007::0104257::Paris::2\n',
    },
    "ml-latest": {
        "ratings.csv": format_csv([["userId", "movieId", "rating", "timestamp"], *ROWS]),
        "movies.csv": format_csv(
            [
                ["movieId", "title", "genres"],
                ["0104257", TITLES[0], "Action|Western"],
                ["104257", TITLES[1], "(no genres listed)"],
            ]
        ),
        "tags.csv": "userId,movieId,tag,timestamp\n7,0104257,quirky,1\n007,0104257,Paris,2\n",
        "links.csv": "movieId,imdbId,tmdbId\n0104257,1,2\n",
        "genome-tags.csv": "tagId,tag\n1,a\n",
    },
    "recbole": {
        "shop.inter": format_csv(
            [["user_id:token", "item_id:token", "rating:float", "timestamp:float"], *ROWS], "\t"
        ),
        "shop.item": "item_id:token\tmovie_title:token_seq\trelease_year:token\tclass:token_seq\n"
        "0104257\tAmélie Again\t1995\tAction Western\n104257\tPlain\t1990\tDrama\n",
        "shop.user": "user_id:token\tage:token\tgender:token\tzip_code:token\n007\t24\tM\t85711\n",
    },
}


def write_layout(tmp_path, files, container="directory"):
    for name, content in files.items():
        write_file(tmp_path / "outer" / "inner", content, name)
    if container == "directory":
        return tmp_path / "outer" / "inner"
    return shutil.make_archive(
        tmp_path / "packed", container, reset_modification_times(tmp_path / "outer")
    )


@pytest.mark.parametrize("container", ["directory", "zip", "gztar"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layout_loads_ratings_and_features(layout, container, tmp_path):
    dataset = mm.read_dataset(write_layout(tmp_path, LAYOUTS[layout], container))
    assert_rows_equal(dataset)
    item, features = dataset.item_ids.index("0104257"), dataset.ratings.item_features
    genres = {name.rpartition("=")[2].lower() for name in get_flags(dataset, "0104257")}
    assert genres == {"action", "western"}
    assert "Amélie" in dataset.title(item)
    assert dataset.title(dataset.item_ids.index("m3")) == "m3"
    assert any("matches 2 of 20 items" in note for note in dataset.notes)
    if layout in ("ml-100k", "recbole"):
        assert (features.number_names, features.numbers[item, 0]) == (("year",), 1995)
    else:
        assert features.texts[item].replace('"', "").split() in (
            ["Paris", "quirky"],
            ["quirky", "Paris"],
        )
        assert dataset.title(item) == TITLES[0]
    if layout != "ml-latest":
        assert "gender=M" in get_flags(dataset, "007", "user")
        assert dataset.ratings.user_features.number_names == ("age",)
    if layout == "ml-100k":
        assert len(features.flag_names) == 19


MOVIES = ["1:\n30,4,2005-09-06\n7,3,2005-05-13\n", "2:\n7,5,1999-12-31\n\n"]
NETFLIX_ROWS = [["30", "1", 4, 1125964800], ["7", "1", 3, 1115942400], ["7", "2", 5, 946598400]]


@pytest.mark.parametrize(
    "files",
    [
        {f"training_set/mv_000000{n}.txt": movie for n, movie in enumerate(MOVIES, 1)},
        {f"combined_data_{n}.txt": movie for n, movie in enumerate(MOVIES, 1)},
        {"combined_data_1.txt": "".join(MOVIES).replace("\n", "\r\n")},
    ],
)
def test_netflix_prize_layout_loads_ratings_and_titles(files, tmp_path):
    others = {"movie_titles.txt": "1,2003,Stop, Look\n2,NULL,Go\n", "probe.txt": "1:\n30\n"}
    dataset = mm.read_dataset(write_layout(tmp_path, {**files, **others}))
    assert_rows_equal(dataset, NETFLIX_ROWS)
    assert dataset.titles == ["Stop, Look", "Go"]
    np.testing.assert_equal(dataset.ratings.item_features.numbers[:, 0], [2003, np.nan])


def test_netflix_prize_error_names_file_and_row(tmp_path):
    files = {"mv_0000001.txt": MOVIES[0], "mv_0000002.txt": MOVIES[1] + "3:\n8,x,2005-01-01\n"}
    with pytest.raises(mm.InputError, match=r"mv_0000002.txt, row 5: the rating 'x'"):
        mm.read_dataset(write_layout(tmp_path, files))


def test_directory_with_ambiguous_files_is_rejected(tmp_path):
    with pytest.raises(mm.InputError, match=r"among a.csv, b.csv"):
        mm.read_dataset(write_layout(tmp_path, {"a.csv": CLEAN_CSV, "b.csv": CLEAN_CSV}))


CELLS = [("A", "x", 4), ("A", "z", 5), ("B", "y", 2.5), ("B", "z", 1), ("C", "x", 3)]
POSITIONAL_IDS = {"A": "1", "B": "2", "C": "3", "x": "1", "y": "2", "z": "3"}


@pytest.mark.parametrize(
    ("content", "sentinel", "renamed"),
    [
        (",x,y,z\nA,4,,5\nB,,2.5,1\nC,3,,\n", "", ""),
        ("Survey\n\nuser;x;y;z\nA;4;;5\nB;;2,5;1\nC;3;;\n", "", ""),
        ("   x  y   z\nA  4  .   5\nB  .  2.5 1\nC  3  .   .\n", "", ""),
        ("name,x,y,z\nA,4,0,5\nB,0.0,2.5,1\nC,3,0,0\n", "0", ""),
        ("user,1,2,3\n1,4,,5\n2,,2.5,1\n3,3,,\n", "", "ABCxyz"),
        ("A,4,none seen,5\nB,none seen,2.5,1\nC,3,none seen,none seen\n", "none seen", "xyz"),
        ("x,y,z\n4,,5\n,2.5,1\n3,,\n", "", "ABC"),
        ("2,4,99,5\n2,99,2.5,1\n1,3,99.00,99\n", "99", "ABCxyz"),  # Jester counts each row
        ("4,0,5\n0,2.5,1\n3,0,0\n", "0", "ABCxyz"),
    ],
)
def test_wide_matrix_variants_read_equally(content, sentinel, renamed, tmp_path):
    rows = [[POSITIONAL_IDS[c] if c in list(renamed) else c for c in cell] for cell in CELLS]
    assert_rows_equal(read_content(tmp_path, content, wide=sentinel), rows, times=False)


def test_wide_option_accepts_pivot_table():
    matrix = pd.DataFrame(CELLS, columns=["user", "item", "r"]).pivot(index="user", columns="item")
    assert_rows_equal(mm.read_dataset(matrix, wide=""), CELLS, times=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",x,y\nA,4,good\nB,1,2\n", "row 2: the rating 'good' is not a number"),
        (",x,y\nA,4,1\nA,1,2\n", "row 3: the user 'A' already has a row"),
        ("user,7,,9\nA,4,1,2\nB,1,2,3\n", "has no item in the header"),
        (",x,x\nA,4,1\nB,1,2\n", "the item 'x' 2 times"),
        (",x,y,Total\nA,4,1,5\nB,1,2,3\n", "'Total' contains totals"),
        (",x,y\nA,4,1\nB,1,2\nMean,2.5,1.5\n", "row 4: .* totals row"),
        (",x,y\nA,4,99\nB,99,2\nC,1,5\n", "add --wide 99"),
    ],
)
def test_invalid_wide_matrix_is_rejected(content, message, tmp_path):
    with pytest.raises(mm.InputError, match=message):
        read_content(tmp_path, content, wide="")


def test_matrix_without_wide_option_is_rejected(tmp_path):
    with pytest.raises(mm.InputError, match="add --wide"):
        read_content(tmp_path, ",x,y,z\nA,4,,5\nB,,2.5,1\n")


ITEM_ROWS = [
    ["item_id", "title", "genres", "year", "description", "studio", "kids", "imdb_id", "poster"],
    *(
        [
            item, f"Film, No. {n}", ["Drama", "Comedy|Drama", "Noir"][n % 3], str(1980 + n),
            f"A tale of {n} cafés", f"Studio {n % 4}", str(n % 2), str(900 + n), f"http://a.test/{n}",
        ]
        for n, item in enumerate(ITEMS)
    ),
]  # fmt: skip


def read_with_items(tmp_path, content):
    source = (
        content if isinstance(content, pd.DataFrame) else write_file(tmp_path, content, "about")
    )
    return read_content(tmp_path, CLEAN_CSV, items=source)


def test_feature_types_are_inferred(tmp_path):
    dataset = read_with_items(tmp_path, format_csv(ITEM_ROWS))
    features, item = dataset.ratings.item_features, dataset.item_ids.index(ITEMS[1])
    assert get_flags(dataset, ITEMS[1]) == {
        "genres=Comedy",
        "genres=Drama",
        "studio=Studio 1",
        "kids",
    }
    assert (features.number_names, features.numbers[item].tolist()) == (("year",), [1981])
    assert (features.texts[item], dataset.title(item)) == ("A tale of 1 cafés", "Film, No. 1")
    assert dataset.notes == ()


def make_item_frame():
    frame = pd.DataFrame(ITEM_ROWS[1:], columns=ITEM_ROWS[0]).astype({"year": float, "kids": int})
    return frame.assign(genres=frame.genres.str.split("|"), kids=frame.kids == 1)


@pytest.mark.parametrize(
    "make_source",
    [
        lambda: format_csv(ITEM_ROWS, ";").encode("cp1252"),
        lambda: format_csv(ITEM_ROWS, "\t").encode("utf-16"),
        lambda: (
            "Catalogue\n\n"
            + format_csv([[name.upper() for name in ITEM_ROWS[0]], *ITEM_ROWS[:0:-1]])
        ),
        lambda: format_csv([row[::-1] for row in ITEM_ROWS]),
        lambda: format_csv(
            [*ITEM_ROWS, ["unrated", "T", "Opera", "1900", "", "New", "0", "1", ""]]
        ),
        make_item_frame,
        lambda: make_item_frame().to_csv(),
        lambda: make_item_frame().to_parquet(),
        lambda: "\n".join(map(json.dumps, make_item_frame().to_dict("records"))),
    ],
)
def test_features_are_independent_of_file_format(make_source, tmp_path):
    clean, other = (
        read_with_items(tmp_path, format_csv(ITEM_ROWS)),
        read_with_items(tmp_path, make_source()),
    )
    assert other.ratings.item_features.digest == clean.ratings.item_features.digest
    assert other.titles == clean.titles


def test_long_format_genres_are_merged_per_item(tmp_path):
    dataset = read_with_items(tmp_path, "m1,Drama\nm1,Noir\nm2,Drama\n")
    assert get_flags(dataset, "m1") == {"genres=Drama", "genres=Noir"}


def test_user_features_are_loaded(tmp_path):
    rows = [[user, str(20 + n), "FM"[n % 2], f"0{n}000", "Al"] for n, user in enumerate(USERS)]
    users = write_file(
        tmp_path, format_csv([["User ID", "Age", "Sex", "Zip-code", "Name"], *rows]), "users"
    )
    dataset = read_content(tmp_path, CLEAN_CSV, users=users)
    features = dataset.ratings.user_features
    assert (features.flag_names, features.number_names) == (("sex=F", "sex=M"), ("age",))
    assert features.numbers[dataset.user_ids.index("Nat"), 0] == 22


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,genres\n1,Drama\n2,Noir\n", r"its ids \('1', '2', ...\) match no item"),
        ("item,year\nm1,1990\nm1,1991\n", "row 3: the year '1991' differs"),
        ("item,title,year\nm1,A,1990\nm2,B, C,1991\nm3,D,1992\n", "row 3: ragged row"),
    ],
)
def test_invalid_feature_table_is_rejected(content, message, tmp_path):
    with pytest.raises(mm.InputError, match=message):
        read_with_items(tmp_path, content)
