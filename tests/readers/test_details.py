"""The basket, sequence and price columns."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import matchmark as mm
from matchmark.readers.interactions.plugin_validation import validate_dataset
from matchmark.rec.data.filters import filter_k_core
from matchmark.reports.sections.description import render_description
from readers.samples import read_content, write_file
from support import CASES

NAN = np.nan
ORDERS = """order_id,user,item,quantity,time,seq,price
A,u,tea,2,105,4,1.5
A,u,jam,1,100,7,
B,u,oil,3,100,9,4
A,v,tea,1,300,1,2
,v,jam,1,400,2,3
,v,oil,1,500,3,5
C,v,tea,-1,600,4,2
D,,tea,1,700,5,2
"""
ORDER_ROWS = [
    ("u", "jam", 1, 100, 4, NAN),
    ("u", "oil", 3, 100, 9, 4),
    ("u", "tea", 2, 100, 4, 1.5),
    ("v", "jam", 1, 400, 2, 3),
    ("v", "oil", 1, 500, 3, 5),
    ("v", "tea", 1, 300, 1, 2),
]


def list_rows(dataset):
    events = dataset.events
    users = [dataset.user_ids[user] for user in events.users]
    items = [dataset.item_ids[item] for item in events.items]
    columns = (events.values, events.times, events.sequence_numbers, events.prices)
    return list(zip(users, items, *(c.tolist() for c in columns if c is not None), strict=True))


def read_files(directory, train, options=None, **held_out):
    paths = {name: write_file(directory, text, f"{name}.csv") for name, text in held_out.items()}
    return read_content(directory, train, **paths, **options or {})


@pytest.mark.parametrize("implicit", [False, True])
def test_order_log_aligns_baskets_and_counts_quantities(tmp_path, implicit):
    data = read_content(tmp_path, ORDERS, implicit=implicit)
    assert_equal(list_rows(data), ORDER_ROWS)
    assert data.events.implicit


def test_description_has_roles_and_basket_count(tmp_path):
    facts = mm.describe_data(data=write_file(tmp_path, ORDERS))
    assert facts["baskets"] == 5
    assert {"basket", "sequence", "price"} <= facts["columns"].keys() & mm.ROLES.keys()
    assert re.search(r"baskets +5\n", render_description(facts))


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("basket", "order_id InvoiceNo transaction_id receipt basket_id cart_id"),
        ("sequence", "sequence seq step order_number"),
        ("price", "price unit_price UnitPrice"),
        (None, "add_to_cart_order line_number line_no order_item_id position session_id query"),
    ],
)
def test_header_names_select_role(tmp_path, role, names):
    for name in names.split():
        data = read_content(tmp_path, f"user,item,time,{name}\nu,x,1,5\nu,y,2,6\n", implicit=True)
        assert data.columns[3:] == (((role, name),) if role else ())


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [("step", ("view", "buy"), "kind"), ("order_number", ("SO-1", "SO-2"), "basket")],
)
def test_text_column_is_not_a_sequence(tmp_path, name, cells, role):
    data = read_content(tmp_path, "user,item,{}\nu,x,{}\nu,y,{}\n".format(name, *cells))
    assert data.columns[2:] == ((role, name),)


def test_detail_names_do_not_identify_a_header(tmp_path):
    assert read_content(tmp_path, "ann,basket\nbob,price\n").user_ids == ["ann", "bob"]
    lists = read_content(tmp_path, "user\tsequence\nu\t3,1,2\nv\t2,1\n", layout="sequences")
    assert len(lists.events) == 5


def test_basket_is_user_without_user_column(tmp_path):
    log = "{},item,time\nA,x,5\nA,y,3\nB,x,9\n"
    expected = [("A", "x", 1, 3), ("A", "y", 1, 3), ("B", "x", 1, 9)]
    assert list_rows(read_content(tmp_path, log.format("receipt"))) == expected
    for columns in ("basket=k", "basket=k,item=2,time=3", "user=k,basket=k,item=2,time=3"):
        assert list_rows(read_content(tmp_path, log.format("k"), columns=columns)) == expected
    assert read_content(tmp_path, log.format("session_id")).events.times.tolist() == [5, 3, 9]


@pytest.mark.parametrize("name", ["basket.csv", "fashion-transactions.csv"])
def test_purchase_log_needs_no_option(name):
    events = mm.read_dataset(CASES / name).events
    assert (len(events), events.implicit, events.sequence_numbers) == (20, True, None)


def test_purchase_log_rejects_probable_rating_column(tmp_path):
    with pytest.raises(mm.InputError, match="rating=my_rating,price=price"):
        read_content(tmp_path, "user,item,price,my_rating\nu,x,3.2,4\nu,y,1.1,2\n")


def test_ratings_keep_times_and_digest_beside_basket_and_price(tmp_path):
    log = "user,item,rating,time,order_id,price\nu,x,4,1,A,9\nu,y,2,2,A,8\n"
    data = read_content(tmp_path, log)
    assert list_rows(data) == [("u", "x", 4, 1, 9), ("u", "y", 2, 2, 8)]
    assert data.events.digest == read_content(tmp_path, log, columns="1,2,3,4").events.digest
    assert mm.describe_data(data=tmp_path / "ratings.csv")["baskets"] is None


def test_price_in_third_position_of_columns_option_is_the_rating(tmp_path):
    data = read_content(tmp_path, "user,item,price\nu,x,4\nu,y,2\n", columns="user,item,price")
    assert (data.events.values.tolist(), data.events.prices) == ([4, 2], None)


def test_columns_option_assigns_and_removes_details(tmp_path):
    renamed = "a,user,item,quantity,time,b,c\n" + ORDERS.partition("\n")[2]
    columns = {"basket": "a", "sequence": "b", "price": "c"}
    assert_equal(list_rows(read_content(tmp_path, renamed, columns=columns)), ORDER_ROWS)
    columns |= {"user": "2", "item": "3", "rating": "4", "time": "5"}
    assert_equal(list_rows(read_content(tmp_path, renamed, columns=columns)), ORDER_ROWS)
    assert read_content(tmp_path, ORDERS, columns="basket=-").events.times[2] == 105


def test_sequence_without_times_is_the_order(tmp_path):
    data = read_content(tmp_path, "user,item,order_number\nu,x,10\nu,y,9\nu,z,10\n")
    assert (data.events.times.tolist(), data.events.baskets.tolist()) == ([10, 9, 10], [1, 0, 1])
    assert (data.events.undated, data.events.sequence_numbers) == (True, None)


def test_sequence_does_not_replace_invalid_times(tmp_path):
    data = read_content(tmp_path, "user,item,time,seq\nu,x,soon,1\nu,y,5,2\n")
    assert (data.events.times, data.events.sequence_numbers) == (None, None)


def test_sequence_selects_latest_rating(tmp_path):
    data = read_content(tmp_path, "user,item,rating,time,seq\nu,x,2,7,2\nu,x,5,7,1\n")
    assert (data.events.values.tolist(), data.ratings.values.tolist()) == ([5, 2], [2])


def test_suggested_sequence_column_orders_tied_times():
    with pytest.raises(mm.InputError, match=r"--columns sequence=timeframe$"):
        mm.read_dataset(CASES / "tied-times.csv")
    options = {"split": "last:n=1", "model": "markov", "metric": "hit-rate@1"}
    result = mm.run_rec(data=CASES / "tied-times.csv", columns="sequence=timeframe", **options)
    assert result.rows[0].metrics["hit-rate@1"] == 1


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$2", "₹ 3", "NA"], [1200.5, -2, 3, NAN]),
        (["1,5 €", "1.200", "ask", "inf"], [1.5, 1200, NAN, NAN]),
    ],
)
def test_prices_accept_currency_signs_and_decimal_marks(tmp_path, cells, expected):
    rows = "".join(f"u;i{index};{cell}\n" for index, cell in enumerate(cells))
    assert_equal(read_content(tmp_path, "user;item;price\n" + rows).events.prices, expected)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_nested_price_is_missing(tmp_path, suffix):
    records = [{"user": "u", "item": item, "rating": 4, "price": {"eur": 2}} for item in "xy"]
    path = write_file(tmp_path, "\n".join(map(json.dumps, records)), f"log.{suffix}")
    if suffix == "parquet":
        pd.DataFrame(records).to_parquet(path)
    assert list(mm.read_dataset(path).events.values) == [4, 4]


@pytest.mark.parametrize(("role", "cell"), [("price", "ask"), ("sequence", "x"), ("sequence", "")])
def test_invalid_number_is_an_error_only_in_named_column(tmp_path, role, cell):
    log = f"user,item,time,{role}\nu,x,1,2\nu,y,1,{cell}\n"
    assert any(role in note and "row 3" in note for note in read_content(tmp_path, log).notes)
    with pytest.raises(mm.InputError, match=f"row 3: the {role}"):
        read_content(tmp_path, log, columns={role: role})


def test_baskets_span_held_out_files(tmp_path):
    header = "user,item,time,seq,order_id\n"
    data = read_files(
        tmp_path,
        header + "u,a,30,3,7\nu,b,50,5,8\n",
        valid=header + "u,c,20,1,7.0\nu,d,60,6,\n",
        test=header + "u,e,70,7,8\nu,f,10,2,7\nu,g,80,8,\n",
    )
    assert data.events.times.tolist() == [10, 50, 10, 60, 50, 10, 80]
    assert data.events.sequence_numbers.tolist() == [1, 5, 1, 6, 5, 1, 8]


@pytest.mark.parametrize("columns", [(), "sequence=seq,price=price"])
def test_test_file_may_lack_details(tmp_path, columns):
    train = "user,item,qty,time,seq,price\nu,a,2,5,3,9\n"
    data = read_files(tmp_path, train, {"columns": columns}, test="user,item,qty,time\nu,b,4,5\n")
    assert_equal(list_rows(data), [("u", "a", 2, 5, 3, 9), ("u", "b", 4, 5, 4, NAN)])


def test_training_file_may_lack_details(tmp_path):
    test = "user,item,time,seq,price,order_id\nu,b,5,3,9,A\nu,c,6,4,8,A\n"
    data = read_files(tmp_path, "user,item,time\nu,a,5\n", test=test)
    expected = [("u", "a", 1, 5, 2, NAN), ("u", "b", 1, 5, 3, 9), ("u", "c", 1, 5, 3, 8)]
    assert_equal(list_rows(data), expected)


@pytest.mark.parametrize(("test", "last"), [("user,item\nu,c\n", 3), ("user,item,seq\nu,c,7\n", 7)])
def test_undated_order_spans_test_file(tmp_path, test, last):
    events = read_files(tmp_path, "user,item,seq\nu,a,2\nu,b,1\n", test=test).events
    assert (events.times.tolist(), events.undated) == ([2, 1, last], True)


def test_filters_keep_details(tmp_path):
    rows = "u,x,5,1,1,10\nu,y,2,1,2,20\nv,x,4,1,3,30\nv,y,5,1,4,40\nw,x,1,1,5,50\n"
    path = write_file(tmp_path, "user,item,rating,time,seq,price\n" + rows)
    events = mm.read_dataset(path, min_rating=4).events
    assert (events.sequence_numbers.tolist(), events.prices.tolist()) == ([1, 3, 4], [10, 30, 40])
    events = filter_k_core(mm.read_dataset(path), 2).events
    assert_equal([events.sequence_numbers, events.prices], [[1, 2, 3, 4], [10, 20, 30, 40]])


@pytest.mark.parametrize("time", ["time", "time_id"])
def test_split_files_read_back(tmp_path, time):
    path = write_file(tmp_path, ORDERS.replace("time", time))
    mm.split(data=path, split="last:n=1", out=tmp_path / "out")
    data = mm.read_dataset(tmp_path / "out/train.csv", tmp_path / "out/test.csv")
    expected = ORDER_ROWS if time == "time" else [row[:3] + row[4:] for row in ORDER_ROWS]
    assert_equal(list_rows(data), expected)


def test_query_column_of_split_files_is_ignored(tmp_path):
    path = write_file(tmp_path, "user,item,time,seq\nu,x,1,1\nu,y,2,1\nu,z,9,1\nu,w,9,2\n")
    mm.split(data=path, split="next:test=0.5", out=tmp_path / "out")
    data = mm.read_dataset(tmp_path / "out/test.csv")
    assert list_rows(data) == [("u", "w", 1, 9, 2), ("u", "z", 1, 9, 1)]


def build_plugin_data(times=(5, 5, 5), **details):
    events = mm.Events([0, 0, 0], [1, 0, 0], [1, 1, 1], 1, 2, times, implicit=True, **details)
    return mm.Dataset("plugin", events, ["u"], ["x", "y"])


def test_plugin_details_are_sorted_with_events():
    details = {"sequence_numbers": [1, 3, 2], "prices": [7, NAN, 9]}
    expected = [("u", "x", 1, 5, 2, 9), ("u", "x", 1, 5, 3, NAN), ("u", "y", 1, 5, 1, 7)]
    assert_equal(list_rows(validate_dataset(build_plugin_data(**details), "plugin")), expected)
    events = validate_dataset(build_plugin_data(None, **details), "plugin").events
    assert (events.times.tolist(), events.undated) == ([2, 3, 1], True)


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("prices", [1], "length"),
        ("prices", [1, 2, np.inf], "prices"),
        ("sequence_numbers", [1], "length"),
        ("sequence_numbers", [1, 2, NAN], "sequence_numbers"),
    ],
)
def test_invalid_plugin_details_are_rejected(field, values, message):
    with pytest.raises(mm.InputError, match=message):
        validate_dataset(build_plugin_data(**{field: values}), "plugin")


@pytest.mark.parametrize("seed", range(10))
def test_row_order_changes_no_column(seed):
    rng = random.Random(seed)
    choices = ["uv", "xyz", (1, 2), (1, 2, 3), (1, 2), (1.5, 2.5, NAN), ("", "", *"ABCDEFGH")]
    rows = [tuple(map(rng.choice, choices)) for _ in range(80)]
    expected = []
    for row in rows:
        basket = [r for r in rows if (r[0], r[6]) == (row[0], row[6])] if row[6] else [row]
        expected.append((*row[:3], min(r[3] for r in basket), min(r[4] for r in basket), row[5]))
    expected.sort(key=lambda r: (*r[:2], r[3], r[4], r[2], np.nan_to_num(r[5], nan=np.inf)))
    for _ in range(3):
        rng.shuffle(rows)
        frame = pd.DataFrame(
            rows, columns=["user", "item", "qty", "time", "seq", "price", "order_id"]
        )
        assert_equal(list_rows(mm.read_dataset(frame)), expected)


def test_missing_price_sorts_last(tmp_path):
    assert_equal(read_content(tmp_path, "user,item,price\nu,x,\nu,x,2\n").events.prices, [2, NAN])


def test_online_retail_needs_no_option(real_data):
    assert len(mm.read_dataset(real_data / "online-retail/transactions.csv.gz").events) == 397_924
