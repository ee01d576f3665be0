"""Event logs: kinds, labels, returns, anonymous rows, and sentinels for "unrated"."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from readers.samples import read_content, write_file
from support import CASES

LOG = """when_sent,visitor,sku,event_type,quantity,timestamp
x,a,tea,view,0,1700000001
x,a,tea,View,0,1700000002
x,a,tea,purchase,3,1700000003
x,a,jam,remove_from_cart,1,1700000004
x,b,jam,purchase,2,1700000005
x,b,tea,dislike,0,1700000006
x,,tea,view,0,1700000007
x,b,,view,0,1700000008
"""


def get_values(dataset):
    ratings = dataset.ratings
    pairs = zip(ratings.users, ratings.items, ratings.values, strict=True)
    return {(dataset.user_ids[u], dataset.item_ids[i]): value for u, i, value in pairs}


def get_error_message(source, **options):
    with pytest.raises(mm.InputError) as caught:
        mm.read_dataset(source, **options)
    return str(caught.value)


def parse_advised_columns(message):
    return re.search(r"--columns (\S+?)[.;]?( |$)", message)[1]


@pytest.mark.parametrize("options", [{}, {"implicit": True}, {"columns": "visitor,sku"}])
def test_event_log_counts_positive_kinds_only(tmp_path, options):
    data = read_content(tmp_path, LOG, **options)
    assert get_values(data) == {("a", "tea"): 3, ("b", "jam"): 1}
    assert data.events.kind_names == ("view", "purchase")
    assert any("2 rows of the kind 'dislike', 'remove_from_cart'" in note for note in data.notes)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("view=1,purchase=5", {("a", "tea"): 7, ("b", "jam"): 5}),
        ({"Purchase": 2.5}, {("a", "tea"): 2.5, ("b", "jam"): 2.5}),
        ("view,dislike", {("a", "tea"): 2, ("b", "tea"): 1}),
    ],
)
def test_events_option_filters_and_weights_kinds(tmp_path, events, expected):
    assert get_values(read_content(tmp_path, LOG, events=events)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": "veiw=1"}, "--events.*'veiw'.*view"),
        ({"events": "view=-1"}, "greater than or equal to 0"),
        ({"events": "view=x"}, "valid number"),
        ({"min_rating": 4}, "needs ratings"),
        ({"events": "view", "wide": True}, "--events.*kinds"),
    ],
)
def test_event_log_rejects_incompatible_options(tmp_path, options, message):
    assert re.search(message, get_error_message(write_file(tmp_path, LOG), **options))


def test_kind_column_is_inferred_from_values(tmp_path):
    headerless = "a,tea,pv,1700000001\na,jam,buy,1700000002\nb,jam,refund,1700000003\n"
    assert get_values(read_content(tmp_path, headerless)) == {("a", "tea"): 1, ("a", "jam"): 1}
    assert get_values(read_content(tmp_path, "user,item,what\na,x,click\na,y,skip\n")) == {
        ("a", "x"): 1
    }


def test_returned_purchases_are_skipped(tmp_path):
    log = "user,item,action,quantity,is_returned\na,x,buy,-1,no\na,y,buy,1,yes\na,z,buy,4,no\n"
    assert get_values(read_content(tmp_path, log)) == {("a", "z"): 1}


@given(st.permutations(LOG.splitlines()[1:]))
def test_event_log_digest_is_independent_of_row_order(rows):
    def compute_digest(lines):
        cells = [line.split(",") for line in lines]
        frame = pd.DataFrame(cells, columns=LOG.splitlines()[0].split(","))
        return mm.read_dataset(frame.drop(columns="timestamp")).events.digest

    assert compute_digest(rows) == compute_digest(LOG.splitlines()[1:])


def test_target_option_limits_hits_but_not_training():
    early = [(f"u{n}", "tea", "view", 1) for n in range(3)] + [("u0", "jam", "view", 1)]
    early += [(user, "oil", "view", 1) for user in ("a", "b")]
    late = [("a", "tea", "view", 9), ("a", "jam", "purchase", 9), ("b", "tea", "purchase", 9)]
    frame = pd.DataFrame(early + late, columns=["user", "item", "event", "time"])
    run = {"data": frame, "split": "temporal:test=0.3", "model": "popularity", "metric": "mrr@2"}
    targeted = mm.run_rec(**run, target="purchase")
    assert targeted.rows[0].metrics["mrr@2"] == (1 / 2 + 1) / 2
    with pytest.raises(mm.NotComparableError, match="target"):
        mm.compare(mm.run_rec(**run), targeted)
    with pytest.raises(mm.InputError, match="no event read is 'buy'"):
        mm.run_rec(**run, target="buy")


@pytest.mark.parametrize(("name", "implicit"), [("liked-bool.csv", False), ("label.csv", True)])
def test_rows_with_false_label_are_skipped(name, implicit):
    data = mm.read_dataset(CASES / name, implicit=implicit)
    assert (len(data.events), data.events.implicit) == (40 - 22, True)


@pytest.mark.parametrize("name", ["rating", "is_click"])
@pytest.mark.parametrize(
    ("true_text", "false_text"), [("yes", "No"), ("TRUE", "FALSE"), ("like", "dislike")]
)
def test_boolean_label_accepts_synonyms(tmp_path, name, true_text, false_text):
    assert get_values(
        read_content(tmp_path, f"user,item,{name}\na,x,{true_text}\na,y,{false_text}\n")
    ) == {("a", "x"): 1}


def test_unknown_boolean_column_is_rejected_with_advice(tmp_path):
    rows = [
        f"u{n},i{n % 7},{n < 300}\n" for n in range(400)
    ]  # the first false row is past the preview
    file = write_file(tmp_path, "user,item,outcome\n" + "".join(rows))
    as_label, all_rows = re.findall(r"--columns ([^\s;]+)", get_error_message(file, implicit=True))
    assert len(mm.read_dataset(file, columns=as_label).events) == 300
    assert len(mm.read_dataset(file, columns=all_rows).events) == 400


def test_anonymous_rows_and_returns_are_skipped_and_counted():
    data = mm.read_dataset(CASES / "retail.csv", implicit=True)
    frame = pd.read_csv(CASES / "retail.csv").dropna().query("Quantity > 0")
    assert (len(data.events), data.events.values.sum()) == (len(frame), frame.Quantity.sum())
    assert [note.split(" with")[0] for note in data.notes] == ["Skipped 2 rows", "Skipped 1 row"]


def test_anonymous_rows_create_no_user():
    data = mm.read_dataset(CASES / "na-users.csv")
    assert "NA" not in data.user_ids
    assert any(note.startswith("Skipped 23 rows with no user") for note in data.notes)


@pytest.mark.parametrize("placeholder", ["", "NULL", "\\N", "nan", "Guest", "-1", "(not set)"])
def test_anonymous_user_placeholders_are_skipped(tmp_path, placeholder):
    assert read_content(
        tmp_path, f"user,item,rating\nu1,x,4\n{placeholder},x,3\nu2,y,1\n"
    ).user_ids == [
        "u1",
        "u2",
    ]


def test_user_named_nan_is_kept_unless_most_frequent(tmp_path):
    rows = "user,item\nAda,x\nBo,y\nNan,z\n"
    assert "Nan" in read_content(tmp_path, rows).user_ids
    assert "Nan" not in read_content(tmp_path, rows + "Nan,x\nNan,y\n").user_ids


def test_integer_and_float_forms_of_an_id_are_merged():
    assert mm.read_dataset(CASES / "mixed-float-ids.csv").user_ids == ["1", "2", "3", "4"]


def test_sentinel_minus_one_requires_unrated_option():
    assert "--unrated -1" in get_error_message(CASES / "minus-one-unrated.csv")
    resolved = mm.read_dataset(CASES / "minus-one-unrated.csv", unrated=-1)
    assert resolved.events.digest == mm.read_dataset(CASES / "minus-one-removed.csv").events.digest
    assert len(mm.read_dataset(CASES / "minus-one-unrated.csv", unrated="none").events) == 1200


def make_frame(ratings):
    return pd.DataFrame({"user": range(len(ratings)), "item": 1, "rating": ratings})


@pytest.mark.parametrize(
    ("scale", "sentinel"),
    [(range(1, 11), 0), (range(1, 6), 99), (range(1, 6), 9), (np.arange(-10, 10, 0.1), 99),
     (range(-2, 3), -99), (range(6), -1)],
)  # fmt: skip
def test_suspected_sentinel_requires_unrated_option(scale, sentinel):
    frame = make_frame([*np.resize(scale, 400), *[sentinel] * 200])
    assert f"--unrated {sentinel};" in get_error_message(frame)
    assert len(mm.read_dataset(frame, unrated=sentinel).events) == 400


@pytest.mark.parametrize(
    "scale", [range(11), range(-2, 3), [-1, 0, 1], range(101), [0, 1], [1, 2, 3, 10]]
)
def test_valid_rating_scales_are_accepted(scale):
    assert len(mm.read_dataset(make_frame(np.resize(scale, 600))).events) == 600


def test_wide_matrix_zeros_require_sentinel_option():
    matrix = CASES / "matrix-zeros.txt"
    assert "--wide 0" in get_error_message(matrix)
    assert "add --wide 0" in get_error_message(matrix, wide=True)
    for options, count in [({"wide": 0}, 279), ({"unrated": 0}, 279), ({"unrated": "none"}, 800)]:
        assert len(mm.read_dataset(matrix, **{"wide": True} | options).events) == count


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 5)), min_size=1))
def test_min_rating_filters_by_latest_rating(rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"]).assign(time=range(len(rows)))
    expected = {
        (str(u), str(i)): 1 for (u, i), r in {(u, i): r for u, i, r in rows}.items() if r >= 4
    }
    if expected:
        assert get_values(mm.read_dataset(frame, min_rating=4, unrated="none")) == expected
    else:
        assert "keeps no rating" in get_error_message(frame, min_rating=4, unrated="none")


def test_min_rating_binarizes_movielens(real_data):
    facts = mm.describe_data(data=real_data / "ml-100k", min_rating=4)
    ratings = np.loadtxt(real_data / "ml-100k" / "u.data")[:, 2]
    assert (facts["ratings"], facts["implicit"]) == (np.sum(ratings >= 4), True)


def test_train_test_overlap_is_rejected_or_dropped():
    files = {"test": CASES / "overlap-test.csv"}
    assert "--overlap drop" in get_error_message(CASES / "overlap-train.csv", **files)
    assert "--overlap drop" in get_error_message(
        CASES / "overlap-train.csv", **files, overlap="keep"
    )
    data = mm.read_dataset(CASES / "overlap-train.csv", **files, overlap="drop")
    assert (len(data.events), data.given_test.sum()) == (7, 2)
    assert data.notes == ("Dropped 1 pair from the test set: also in an earlier set.",)


def test_overlap_keep_allows_repeat_events():
    train = pd.DataFrame({"user": list("aab"), "item": list("xyx")})
    result = mm.run_rec(
        data=train,
        test=train[:1],
        overlap="keep",
        seen="allow",
        model="popularity",
        metric="recall@1",
    )
    assert (result.protocols[0].facts["train"], result.rows[0].metrics["recall@1"]) == (3, 1)


def test_leave_one_out_user_ids_are_not_row_numbers():
    data = mm.read_dataset(CASES / "loo.train.rating", CASES / "loo.test.rating")
    assert (len(data.events), data.given_test.sum()) == (300, 30)


def test_headerless_play_counts_require_implicit():
    assert "add --implicit" in get_error_message(CASES / "plays-headerless.tsv")
    assert mm.read_dataset(CASES / "plays-headerless.tsv", implicit=True).events.implicit


def test_swapped_id_columns_produce_advice():
    assert parse_advised_columns(mm.read_dataset(CASES / "item-first.csv").notes[-1]) == "2,1,3,4"


def test_date_column_is_detected_or_suggested(tmp_path):
    assert ("time", "t_dat") in mm.read_dataset(CASES / "late-date-column.csv").columns
    file = write_file(
        tmp_path, (CASES / "late-date-column.csv").read_text().replace("t_dat", "seen_on")
    )
    advice = parse_advised_columns(mm.read_dataset(file).time_problem)
    assert ("time", "seen_on") in mm.read_dataset(file, columns=advice).columns


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("six-columns.txt", "6 (2021-01-08, 2021-04-09)"),
        ("sessions-clicks.dat", "3 (700000123, 700000129)"),
        ("behaviour-headerless.csv", "3 (purchase, play)"),
    ],
)
def test_ambiguous_columns_are_listed_without_advice(name, sample):
    message = get_error_message(CASES / name)
    assert sample in message
    assert not re.search(r"--columns \S|--wide", message)
