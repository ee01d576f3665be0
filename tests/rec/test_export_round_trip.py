"""Exported splits, predictions and top-k lists round-trip through files."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.rec.experiment.export import to_directory_name
from support import make_ratings_frame, run_cli

MODELS = [name for name, cls in Registry().get_classes("model").items() if not cls.needs_input]
METRICS = ["rmse", "auc", "prediction-coverage", "ndcg@5", "map@10", "coverage@10", "novelty@10"]


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def make_events():
    frame = make_ratings_frame().iloc[:, :3].set_axis(["user", "item", "rating"], axis=1)
    frame["user"] = "=" + frame.user.astype(str)
    frame["timestamp"] = 1.7e9 + np.random.default_rng(0).permutation(len(frame)) / 8
    return frame


@pytest.mark.parametrize(
    ("models", "protocol"),
    [
        (MODELS, {"split": "kfold:k=2"}),
        (["ease", "item-mean"], {"split": "new-users", "seen": "allow"}),
        (["content", "baseline"], {"split": "cold-users", "rank_users": 10}),
        (["content", "user-knn"], {"split": "cold-items", "new_items": True}),
        (["global-mean", "ease"], {"split": "holdout", "negatives": 15}),
    ],
)
def test_shuffled_exports_reproduce_metrics(models, protocol, tmp_path):
    data = make_events()
    items = pd.DataFrame({"item": data.item.unique()})
    items["genres"] = [f"g{n % 3}|h{n % 5}" for n in range(len(items))]
    options = {"data": data, "items": items, "metric": METRICS, **protocol}
    original = mm.run_rec(model=models, export=tmp_path, **options)
    expected = {}
    for row in original.rows:
        directory = tmp_path / (row.key + "_sampled" * ("negatives" in protocol))
        for table in ("lists", "predictions"):
            metrics = {n: v for n, v in row.metrics.items() if ("@" in n) == (table == "lists")}
            if metrics:
                path = directory / f"shuffled-{table}.csv"
                exported = read_csv(directory / f"{table}.csv")
                assert exported.user.str.startswith("'=").all()
                exported.sample(frac=1, random_state=0).to_csv(path, index=False)
                expected[f"{table}:file={path}"] = metrics
    reimported = mm.run_rec(model=list(expected), **options)
    assert not original.failed
    assert {row.spec: row.message or row.metrics for row in reimported.rows} == expected
    assert "<html" in (mm.report(reimported, page := tmp_path / "r.html") or page.read_text())


def test_precomputed_lists_are_filtered_and_invalid_files_rejected(tmp_path):
    train = pd.DataFrame({"user": list("aabbcc"), "item": list("wxxyxz")})
    test = pd.DataFrame({"user": list("abd"), "item": list("ywx")})
    files = {
        "valid": "user,item,rank\na,y,5\na,w,1\na,?,2\na,z,3\na,z,4\n",
        "unknown-user": "user,item,rank\nq,y,1\n",
        "invalid-fold": "user,item,rank,fold\na,y,1,0\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    specs = [f"lists:file={tmp_path / name}" for name in files]
    valid, unknown_user, invalid_fold = mm.run_rec(
        data=train, test=test, model=specs, metric="mrr@2"
    ).rows
    # After filtering, a's list is z, y; b is missing; d is cold-start and gets the popular x.
    assert valid.metrics["mrr@2"] == pytest.approx((1 / 2 + 0 + 1) / 3)
    for rate in ("unknown-items", "excluded-items", "repeated-items"):
        assert valid.audit[rate] == 1 / 5
    assert valid.audit["missing-users"] == 1 / 3
    assert (unknown_user.status, invalid_fold.status) == ("error", "error")
    assert "'q'" in unknown_user.message
    assert "'0'" in invalid_fold.message and "1 to 1" in invalid_fold.message


def test_split_files_round_trip_and_test_set_as_predictions_is_flagged(tmp_path):
    data = make_events()
    train, test, negatives = mm.split(tmp_path, data=data, split="temporal", negatives=5)
    original, reloaded = mm.read_dataset(data), mm.read_dataset(train, test)
    assert (
        reloaded.events.digest == original.events.digest and reloaded.user_ids == original.user_ids
    )
    assert {len(line.split("\t")) for line in negatives.read_text().splitlines()} == {7}
    truth = read_csv(test).assign(score=lambda rows: rows.rating)
    truth.to_csv(path := tmp_path / "truth.csv", index=False)
    specs = [f"lists:file={path}", f"predictions:file={path}"]
    result = mm.run_rec(data=data, split="temporal", model=specs)
    diagnostics = {d.code: d for d in result.protocols[0].diagnostics}
    for code, row in zip(["hits-gained", "error-removed"], result.rows, strict=True):
        assert (diagnostics[code].severity, diagnostics[code].parameters["model"]) == (
            "major",
            row.spec,
        )


def test_split_files_preserve_sequence_order(tmp_path):
    (data := tmp_path / "s.txt").write_text("1 c a b a d\n2 b a d c\n")
    mm.split(tmp_path / "out", data=data, layout="sequences", split="last")
    reloaded = mm.read_dataset(
        *(tmp_path / f"out/{p}.txt" for p in ("train", "test")), layout="sequences"
    )
    assert (
        "".join(reloaded.item_ids[item] for item in reloaded.events.sequences.items) == "cabadbadc"
    )


def test_split_replaces_only_unmodified_generated_files(tmp_path):
    mm.split(tmp_path, data=make_events(), split="kfold:k=3")
    (tmp_path / "fold-1/notes.txt").write_text("user content")
    train, _ = mm.split(tmp_path, data=make_events())
    remaining = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("[!.]*.*")}
    assert remaining == {"train.csv", "test.csv", "fold-1/notes.txt"}
    with pytest.raises(mm.InputError, match=re.escape(str(train))):
        mm.split(tmp_path, data=train)
    train.write_text("user content")
    with pytest.raises(mm.InputError, match=re.escape(str(train))):
        mm.split(tmp_path, data=make_events())
    assert train.read_text() == "user content"


def test_export_directory_names_are_safe_and_distinct():
    names = {
        to_directory_name(label) for label in ("..", "a/b", "a-b", "A-b", "x" * 300, "x" * 301)
    }
    assert len(names) == 6 and all(len(n) < 100 and not {"/", "."} & {*n} for n in names)


def test_recommend_all_users_lists_unseen_items(tmp_path):
    (data := tmp_path / "r.csv").write_text("user,item\na,x\nb,x\nb,y\nc,x\nc,y\nc,z\n")
    output = run_cli("recommend", "--data", data, "-m", "popularity", "--all-users").out
    rows = read_csv(io.StringIO(output))[["user", "rank", "item"]]
    assert rows.sum(axis=1).tolist() == ["a1y", "a2z", "b1z"]
