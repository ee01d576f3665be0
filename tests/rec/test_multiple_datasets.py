import re

import pytest
from click.testing import CliRunner

import matchmark as mm
from matchmark.cli import cli
from support import make_ratings_frame


def test_datasets_with_same_file_name_get_compatible_models_and_metrics(tmp_path):
    for directory, frame in {"a": make_ratings_frame(), "b": make_ratings_frame()[50:]}.items():
        (tmp_path / directory).mkdir()
        frame.to_csv(tmp_path / directory / "log.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'data = ["a/log.csv", {data = "b/log.csv", implicit = true}]\n'
        'model = ["popularity", "baseline"]\nmetric = ["rmse", "ndcg@10"]\nsplit = "holdout"\n'
    )
    result = mm.run(tmp_path / "study.toml")
    assert [(row.input, row.spec, "rmse" in row.metrics) for row in result.rows] == [
        ("a/log.csv", "popularity", False),
        ("a/log.csv", "baseline", True),
        ("b/log.csv", "popularity", False),
    ]
    assert re.search(r"(?i)top-k accuracy.*b/log\.csv.*holdout", mm.render(result))
    assert mm.compare(result, result).passed
    with pytest.raises(mm.InputError):
        mm.run(tmp_path / "study.toml", out=tmp_path / "b" / "log.csv")


@pytest.mark.parametrize("option", ["test", "items", "users", "negatives"])
def test_per_dataset_file_option_is_rejected_with_multiple_datasets(option):
    with pytest.raises(mm.InputError, match=rf"--{option}\b.*\b2\b"):
        mm.run_rec(data=["a.csv", "b.csv"], **{option: "c.csv"})


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("data describe --data a --data b", "--data .*'a'.*'b'"),
        ("rec --seed 1 --seed 2", "--seed .*1.*2"),
        ("rec --wide --wide 99", "--wide .*99"),
        ("report r.json --html a --html b", "--html .*'a'.*'b'"),
    ],
)
def test_single_value_option_rejects_repetition(command, pattern):
    result = CliRunner().invoke(cli, command.split())
    assert result.exit_code == 2
    assert re.search(pattern, result.output)
