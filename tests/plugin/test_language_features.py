"""Plugins that use deferred annotations, lazy imports, type aliases and multiprocessing."""

import subprocess
import sys

import pytest

import matchmark as mm
from support import CASES, run_cli, write_plugin

PLUGINS = CASES / "plugins"
DATA = "synthetic:users=50,items=30,ratings=600"


def run_models(plugin, *specs, **options):
    result = mm.run_rec(data=DATA, plugin=plugin, model=specs, metric="rmse", timeout=60, **options)
    assert not result.warnings
    assert [row.message for row in result.rows] == [None] * len(specs)
    return [row.metrics["rmse"] for row in result.rows]


@pytest.mark.parametrize(
    ("file", "spec"),
    [
        ("deferred_annotation.py", "typed:damping=2"),
        ("lazy_import.py", "lazy-kernel"),
        ("lazy_import.py", "annotated:damping=2"),
        ("process_pool.py", "pool-mean"),
        ("process_pool.py", "pool-mean:start-method=spawn"),
    ],
)
def test_plugin_predicts_the_global_mean(file, spec):
    actual, expected = run_models(PLUGINS / file, spec, "global-mean")
    assert actual == pytest.approx(expected)


def test_process_pool_runs_in_process():
    completed = run_cli(
        *("rec", "--data", DATA, "--plugin", PLUGINS / "process_pool.py", "-m", "pool-mean"),
        *("--metric", "rmse", "--in-process"),
        timeout=120,
    )
    assert completed.code == 0, completed.out


def test_script_classes_reach_the_workers():
    command = [sys.executable, PLUGINS / "script_classes.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    names = ("Plain", "DeferredAnnotation", "LazyImport")
    assert output.splitlines() == [f"{name} [('ok', None)]" for name in names]


SCRIPT = """
from dataclasses import dataclass, field
import numpy as np
import matchmark as mm
lazy import math

type Offset = float | None

@mm.kernel
def compute_root(number: Undefined) -> Undefined:
    return math.sqrt(number)

@dataclass
class Model(mm.Recommender):
    offset: Offset = None
    mean: Undefined = field(init=False, default=None)
    def fit(self, train: Undefined, rng):
        self.mean = compute_root(train.mean ** 2)
    def predict[T](self, pairs: T) -> list[Undefined]:
        return np.full(len(pairs), self.mean)

result = mm.run_rec(data=DATA, model=[Model, "global-mean"], metric="rmse")
print(*(round(row.metrics["rmse"], 9) for row in result.rows))
"""


def test_script_dataclass_with_undefined_annotations_and_a_kernel_runs():
    command = [sys.executable, "-c", f"DATA = {DATA!r}{SCRIPT}"]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    actual, expected = completed.stdout.split()
    assert actual == expected


def test_unused_lazy_imports_stay_unresolved(tmp_path):
    source = "lazy import not_installed\nclass Model(Sound):\n    name = 'lazy'\n"
    actual, expected = run_models(write_plugin(tmp_path / "p.py", source), "lazy", "global-mean")
    assert actual == pytest.approx(expected)


def test_lazy_imports_resolve_in_inlined_kernels_and_aliases_in_specs(tmp_path):
    source = """
lazy from math import sqrt
type Members[T] = list[T]

@mm.kernel(inline="always")
def compute_root(number):
    return sqrt(number)

@mm.kernel
def compute_absolute(number):
    return compute_root(number * number)

@dataclass
class Model(Sound):
    name = "nested"
    members: Members[mm.Recommender] = ()
    def fit(self, train, rng):
        self.members[0].fit(train, rng)
        self.mean = compute_absolute(train.mean)

@mm.hookimpl
def matchmark_recommenders() -> list[Undefined]:
    return [Model]
"""
    plugin = write_plugin(tmp_path / "p.py", source)
    actual, expected = run_models(plugin, "nested:members=[baseline]", "global-mean")
    assert actual == pytest.approx(expected)


def test_deprecation_warning_is_error_in_tests_and_subprocesses():
    source = "import warnings; warnings.warn_explicit('old', FutureWarning, 'f', 1, 'matchmark.x')"
    with pytest.raises(FutureWarning):
        exec(source)
    assert subprocess.run([sys.executable, "-c", source], capture_output=True).returncode == 1
