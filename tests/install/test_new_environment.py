"""The built wheel, in a clean virtual environment, run outside the checkout."""

import os
import subprocess
import sys

import pytest

from support import ROOT, run_doc_examples

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("new")
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    pip = directory / "venv" / "bin" / "pip"
    subprocess.run([pip, "wheel", "-q", "--no-deps", "--wheel-dir", directory, ROOT], check=True)
    subprocess.run([pip, "install", "-q", "--no-compile", *directory.glob("*.whl")], check=True)
    return pip.parent


def test_tutorial_plugins_appear_on_leaderboards(bin_directory, tmp_path):
    one_file, package, checks = run_doc_examples(
        ROOT / "docs" / "plugin-tutorial.md", tmp_path, bin_directory
    )
    assert "damped-mean:damping=10" in one_file
    for fragment in (
        "Rating leaderboard",
        "ndcg@10",
        "mf-bias",
        "msvv",
        "acme-model",
        "acme-policy",
    ):
        assert fragment in package
    assert " 0 failed" in checks


def test_adapter_tests_pass_against_installed_libraries(bin_directory, tmp_path):
    adapters = sorted((ROOT / "plugins" / "contrib").glob("matchmark-*"))
    subprocess.run(
        [bin_directory / "pip", "install", "-q", "--no-compile", "pytest", *adapters],
        # implicit is built from source, several times faster without optimization.
        env=os.environ | {"IMPLICIT_DISABLE_CUDA": "1", "CFLAGS": "-O0", "CXXFLAGS": "-O0"},
        check=True,
    )
    for adapter in adapters:
        subprocess.run(
            [bin_directory / "pytest", "-q", "-p", "no:cacheprovider", adapter],
            cwd=tmp_path,
            check=True,
        )
