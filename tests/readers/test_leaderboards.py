"""End-to-end tests from a file to the leaderboard, through the CLI."""

import json

from support import make_ratings_frame, run_cli

FRAME = make_ratings_frame()


def run_metrics(*options):
    process = run_cli("rec", "-m", "item-mean", "-m", "popularity", "--format", "json", *options)
    assert process.code == 0, process.err
    return {spec: row["metrics"] for spec, row in process.rows.items()}, json.loads(process.out)[
        "inputs"
    ]


def test_leaderboard_is_independent_of_file_format(tmp_path):
    FRAME.to_csv(tmp_path / "clean.csv", index=False)
    messy = FRAME.set_axis(["Customer ID", "SKU", "Stars", "Date"], axis=1).iloc[:, ::-1]
    text = "Export\r\n\r\n" + messy.to_csv(sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "messy.txt").write_bytes(text.encode("utf-16"))
    clean, _ = run_metrics("--data", tmp_path / "clean.csv")
    other, inputs = run_metrics("--data", tmp_path / "messy.txt")
    assert other == clean and "rmse" in clean["item-mean"]
    assert inputs[0]["ratings"] == len(FRAME)


def test_implicit_log_gets_top_k_metrics_without_rmse(tmp_path):
    FRAME.drop(columns="rating").to_csv(tmp_path / "log.csv", index=False)
    process = run_cli("rec", "--data", tmp_path / "log.csv", "-m", "popularity", "--format", "json")
    metrics = process.rows["popularity"]["metrics"]
    assert metrics["ndcg@10"] > 0 and "rmse" not in metrics


def test_ambiguous_dates_fail_only_splits_by_time(tmp_path):
    path = tmp_path / "dated.csv"
    FRAME.assign(time=[f"0{1 + n % 9}/03/2024" for n in FRAME.index]).to_csv(path, index=False)
    assert run_cli("rec", "--data", path, "-m", "item-mean", "--split", "holdout").code == 0
    process = run_cli("rec", "--data", path, "-m", "item-mean", "--split", "temporal")
    assert process.code == 2
    assert "dated.csv, row 2: the time '01/03/2024' is ambiguous" in process.err
