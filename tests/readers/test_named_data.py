"""Bundled, generated and downloaded data sets, real files, and the `data` command."""

import functools
import hashlib
import http.server
import json
import shutil
import ssl
import threading

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark._util import threads as compute
from matchmark.cli import cli
from matchmark.options.rec import DataOptions
from matchmark.plugin.registry import Registry
from matchmark.readers.config import ReadConfig
from matchmark.readers.interactions.loading import load_dataset
from matchmark_datasets import movielens, synthetic
from matchmark_datasets.synthetic import Synthetic
from readers.samples import CLEAN_CSV, ROWS, assert_rows_equal, format_csv, get_flags, write_file
from support import reset_modification_times


def load_data(**options):
    return load_dataset(DataOptions.validate(options).to_config(ReadConfig), Registry())


def run_data_command(*arguments):
    return CliRunner().invoke(cli, ["data", *map(str, arguments)])


def assert_well_formed(ratings):
    """Assert sorted, unique pairs, and that every user and item index is used."""
    assert (np.diff(ratings.users.astype(np.int64) * ratings.n_items + ratings.items) > 0).all()
    for codes, count in ((ratings.users, ratings.n_users), (ratings.items, ratings.n_items)):
        assert np.unique(codes).tolist() == list(range(count))


def test_ml_small_loads_by_default():
    dataset = load_data()
    ratings = dataset.ratings
    assert (len(ratings), ratings.n_users, ratings.n_items) == (100_004, 671, 9066)
    assert_well_formed(ratings)
    assert (ratings.scale, round(ratings.mean, 4)) == ((0.5, 5), 3.5436)
    assert dataset.title(dataset.item_ids.index("1")) == "Toy Story (1995)"
    assert {"genres=Animation", "genres=Comedy"} < get_flags(dataset, "1")
    assert str(np.datetime64(int(ratings.times.max()), "s")).startswith("2016-10")


def test_named_dataset_accepts_features_and_test_file(tmp_path):
    users = write_file(tmp_path, "user,age\n1,30\n", "users.csv")
    dataset = load_data(users=users, test=write_file(tmp_path, "new,1,3,9\n1,unseen,4,9\n"))
    ratings = dataset.ratings
    assert (dataset.name, ratings.n_users, ratings.n_items) == ("ml-small", 672, 9067)
    assert ratings.values[dataset.given_test].tolist() == [4, 3]
    assert dataset.title(dataset.item_ids.index("unseen")) == "unseen"
    assert get_flags(dataset, "unseen") == set() < get_flags(dataset, "1")
    assert ratings.user_features.numbers[0, 0] == 30


def test_missing_file_or_dataset_error_suggests_name(tmp_path):
    write_file(tmp_path, CLEAN_CSV)
    with pytest.raises(
        mm.InputError, match=r"rating.csv: no such file; did you mean .*ratings.csv"
    ):
        load_data(data=tmp_path / "rating.csv")
    with pytest.raises(mm.InputError, match=r"no such file, and no data set .* 'ml-small'"):
        load_data(data="ml-smal")
    with pytest.raises(mm.InputError, match=r"films.csv: no such file"):
        load_data(items=tmp_path / "films.csv")


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("ml-100k", (100_000, 943, 1682)),
        ("ml-1m", (1_000_209, 6040, 3706)),
        ("movietweetings-100k", (100_000, 16_554, 10_506)),
        ("filmtrust", (35_494, 1508, 2071)),
        ("lastfm", (92_834, 1892, 17_632)),
    ],
)
def test_real_dataset_has_expected_counts(path, counts, real_data):
    ratings = load_data(data=real_data / path, implicit=path == "lastfm").ratings
    assert (len(ratings), ratings.n_users, ratings.n_items) == counts


def test_movielens_100k_first_fold_has_expected_rmse(real_data):
    directory = real_data / "ml-100k"
    dataset = load_data(
        data=directory / "u1.base", test=directory / "u1.test", items=directory / "u.item"
    )
    ratings, is_test = dataset.ratings, dataset.given_test
    errors = ratings.values[is_test] - ratings.values[~is_test].mean()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(1.153676, abs=1e-6)
    assert len(ratings.item_features.flag_names) == 19
    assert any("Misérables" in title for title in dataset.titles)


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.floats(0, 10), st.floats(0, 10))
def test_synthetic_has_requested_shape(users, items, density, activity, popularity):
    count = max(users, items, round(density * users * items))
    ratings = (
        Synthetic(users, items, count, activity=activity, popularity=popularity).load().ratings
    )
    assert (len(ratings), ratings.n_users, ratings.n_items) == (count, users, items)
    assert_well_formed(ratings)
    assert set(ratings.values) <= {1, 2, 3, 4, 5}


def test_synthetic_depends_on_seed_but_not_thread_count(monkeypatch):
    monkeypatch.setattr(synthetic, "CHUNK_SIZE", 1000)
    digests = []
    for threads, seed in ((1, 0), (2, 0), (2, 1)):
        monkeypatch.setattr(compute, "_thread_limit", threads)
        digests.append(Synthetic(500, 200, 20_000, seed=seed).load().ratings.digest)
    assert digests[0] == digests[1] != digests[2]


def test_synthetic_is_long_tailed_by_default():
    ratings = Synthetic().load().ratings
    for counts in (np.bincount(ratings.users), np.bincount(ratings.items)):
        assert np.sort(counts)[-len(counts) // 5 :].sum() > 0.55 * len(ratings)
    assert set(np.bincount(Synthetic(5000, 300, 10_000, activity=0).load().ratings.users)) == {2}
    with pytest.raises(mm.SpecError, match="from 10 to 100 ratings"):
        load_data(data="synthetic:users=10,items=10,ratings=101")


def test_synthetic_genres_correlate_with_latent_factors():
    ratings = Synthetic(600, 200, 120_000, factors=3).load().ratings
    matrix = ratings.values.reshape(600, 200)
    residuals = matrix - matrix.mean(0) - matrix.mean(1)[:, None] + matrix.mean()
    singular_values = np.linalg.svd(residuals, compute_uv=False)
    assert singular_values[2] > 2 * singular_values[3]
    genres = ratings.item_features.flags.to_scipy(synthetic.GENRE_COUNT).toarray()
    correlations, off_diagonal = np.corrcoef(residuals.T), ~np.eye(200, dtype=bool)
    has_common_genre = genres @ genres.T > 0
    assert (
        correlations[has_common_genre & off_diagonal].mean()
        > correlations[~has_common_genre].mean() + 0.1
    )


def test_synthetic_drift_changes_ratings_over_time():
    def compute_change_std(drift):
        ratings = Synthetic(200, 400, 80_000, drift=drift).load().ratings
        by_time = np.argsort(ratings.times.reshape(200, 400))
        values = np.take_along_axis(ratings.values.reshape(200, 400), by_time, 1)
        return (values[:, 200:].mean(1) - values[:, :200].mean(1)).std()

    assert compute_change_std(0) < 0.13 and compute_change_std(1) > 0.35


@pytest.fixture
def mirror_server(tmp_path, monkeypatch):
    """A loopback HTTP server with a small stub of ml-1m.zip."""
    write_file(tmp_path / "source" / "ml-1m", format_csv(ROWS, "::"), "ratings.dat")
    write_file(tmp_path / "source" / "ml-1m", "m1::One (1999)::Drama|War\n", "movies.dat")
    shutil.make_archive(
        tmp_path / "site" / "ml-1m", "zip", reset_modification_times(tmp_path / "source")
    )
    checksum = hashlib.sha256((tmp_path / "site" / "ml-1m.zip").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(movielens.Ml1m, "checksum", f"sha256:{checksum}")
        monkeypatch.setenv(movielens.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MATCHMARK_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_download_is_verified_and_cached(mirror_server, tmp_path):
    assert movielens.Ml1m().status() == "to download"
    assert movielens.Ml1m().fetch() == tmp_path / "cache" / "downloads" / "ml-1m.zip"
    (tmp_path / "site" / "ml-1m.zip").unlink()
    dataset = load_data(data="ml-1m")
    assert_rows_equal(dataset)
    assert (dataset.name, get_flags(dataset, "m1")) == ("ml-1m", {"genres=Drama", "genres=War"})
    assert movielens.Ml1m().status() == "downloaded"


def test_download_with_wrong_checksum_is_discarded(mirror_server, tmp_path):
    write_file(tmp_path / "site", "other bytes", "ml-1m.zip")
    with pytest.raises(mm.InputError, match="wrong checksum"):
        load_data(data="ml-1m")
    assert not list((tmp_path / "cache" / "downloads").iterdir())
    with pytest.raises(mm.InputError, match=r"\(HTTP 404\)\. Download"):
        load_data(data="ml-100k")


def test_offline_error_names_archive_path(mirror_server, tmp_path):
    mirror_server.shutdown()
    mirror_server.server_close()
    result, archive = (
        run_data_command("fetch", "ml-1m"),
        tmp_path / "cache" / "downloads" / "ml-1m.zip",
    )
    assert result.exit_code == 2
    assert f"Offline? Download it manually, then save it as {archive}" in result.stderr
    write_file(archive.parent, "half a file", archive.name)
    assert "does not have the checksum" in run_data_command("fetch", "ml-1m").stderr
    shutil.copy(tmp_path / "site" / "ml-1m.zip", archive)
    assert run_data_command("fetch", "ml-1m").stdout == f"{archive}\n"


def test_certificate_error_is_not_reported_as_offline(mirror_server, monkeypatch):
    def reject_certificate(*_, **__):
        raise ssl.SSLCertVerificationError(1, "[SSL: CERTIFICATE_VERIFY_FAILED] self-signed")

    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", reject_certificate)
    monkeypatch.setenv(movielens.MIRROR_VARIABLE, f"https://127.0.0.1:{mirror_server.server_port}")
    stderr = run_data_command("fetch", "ml-1m").stderr
    assert "certificate is not trusted: [SSL: CERTIFICATE_VERIFY_FAILED] self-signed)" in stderr
    assert "REQUESTS_CA_BUNDLE" in stderr and "Offline" not in stderr


def test_data_list_prints_statuses():
    lines = run_data_command("list").stdout.splitlines()
    statuses = {line.split()[0]: line.split()[1] for line in lines[2:]}
    assert (statuses["ml-small"], statuses["synthetic"]) == ("bundled", "generated")


def test_data_describe_reports_statistics(tmp_path):
    path = write_file(tmp_path, "uid,stars,isbn\na,1,x\nb,2,x\nc,5,x\na,4,y\nb,,y\n")
    facts = json.loads(run_data_command("describe", path, "--format", "json").stdout)
    assert facts["columns"] == {"user": "uid", "item": "isbn", "rating": "stars"}
    assert [facts[key] for key in ("users", "items", "ratings", "scale")] == [3, 2, 4, [1, 5]]
    assert facts["sparsity"] == pytest.approx(1 / 3)
    assert facts["per-item"] == {"min": 1, "median": 2, "max": 3, "single": 0.5, "top-fifth": 0.75}
    stdout = run_data_command("describe", "--data", path).stdout
    assert "1 to 5, mean 3" in stdout and "Skipped 1 row" in stdout


def test_wide_option_accepts_optional_sentinel(tmp_path):
    path = write_file(tmp_path, ",x,y\nA,4,0\nB,,2\n")
    for sentinel, count in (([], 3), (["0"], 2)):
        result = run_data_command(
            "describe", "--data", path, "--wide", *sentinel, "--format", "json"
        )
        assert json.loads(result.stdout)["ratings"] == count
