"""The kernel cache: invalidation, locking, and the fallback to numba's public cache."""

import gc
import importlib
import itertools
import pkgutil
import subprocess
import sys

import pytest
from numba.core.bytecode import FunctionIdentity
from numba.core.errors import TypingError
from numba.extending import is_jitted

from matchmark._util.jit.fingerprint import Fingerprint

HEADER = "import os, enum, numba, numpy as np, matchmark as mm\nfrom numba import extending\n"
KERNEL = "\n@mm.kernel\ndef get_value(): return "
LEVEL = "int(os.environ['LEVEL'])"
INTRINSIC = """
@extending.intrinsic
def get_level(_):
    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, {})
"""
OVERLOAD = """
def get_level(): pass
@extending.overload(get_level)
def _overload_level():
    value = {}
    return lambda: value
"""

# The helper module and the kernel's module. `{}` is the value that changes.
CASES = {
    "environment": ("", f"X = {LEVEL}{KERNEL}X"),
    "tuple": (f"X = (0, ({LEVEL},))", f"from helper import X{KERNEL}X[1][0]"),
    "array": (f"X = np.zeros(5000); X[2500] = {LEVEL}", f"from helper import X{KERNEL}X[2500]"),
    "module attribute": ("X = {}", f"import helper{KERNEL}helper.X"),
    "module under another name": (
        "X = {}",
        "import helper\n@mm.kernel\ndef get_value():\n other = helper\n return other.X",
    ),
    "enum": ("class E(enum.Enum): A = {}", f"from helper import E{KERNEL}E.A.value"),
    "inner function": ("X = {}", f"from helper import X{KERNEL}[X for _ in range(1)][0]"),
    "closure": (
        "def make_kernel(x): return mm.kernel(lambda: x)",
        f"import helper\nget_value = helper.make_kernel({LEVEL})",
    ),
    "default of a callee": (
        f"@mm.kernel\ndef get_level(x={LEVEL}): return x",
        f"import helper{KERNEL}helper.get_level()",
    ),
    "constant two calls away": (
        f"X = {LEVEL}\n@numba.njit\ndef inner(): return X\n@mm.kernel\ndef outer(): return inner()",
        f"from helper import outer{KERNEL}outer()",
    ),
    "intrinsic": (INTRINSIC, f"from helper import get_level{KERNEL}get_level()"),
    "overload": (OVERLOAD, f"from helper import get_level{KERNEL}get_level()"),
    "overload that reads the environment": (
        OVERLOAD.format("int(os.getenv('LEVEL'))"),
        f"from helper import get_level{KERNEL}get_level()",
    ),
}
UNCACHEABLE_CASES = {"module under another name", "overload that reads the environment"}


@pytest.fixture
def load_modules(tmp_path, monkeypatch):
    """Return a function that writes the two modules and imports them as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in ("helper", "kernel_module"):
            sys.modules.pop(name, None)

    def load_modules(helper, kernel_module, level=1):
        monkeypatch.setenv("LEVEL", str(level))
        for name, source in (("helper", helper), ("kernel_module", kernel_module)):
            path, text = tmp_path / f"{name}.py", HEADER + source.format(level)
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        unload_modules()
        importlib.invalidate_caches()
        return importlib.import_module("kernel_module")

    yield load_modules
    unload_modules()


def get_value_and_hits(module):
    return module.get_value(), module.get_value.stats.cache_hits.total()


@pytest.mark.parametrize("case", CASES)
def test_changed_value_misses_and_unchanged_value_hits(load_modules, case):
    actual = [get_value_and_hits(load_modules(*CASES[case], level)) for level in (1, 2, 1)]
    assert actual == [(1, 0), (2, 0), (1, int(case not in UNCACHEABLE_CASES))]


def test_unrelated_edit_does_not_recompile(load_modules):
    load_modules("X = 1", f"import helper{KERNEL}helper.X").get_value()
    edited = load_modules("X = 1\nY = 2", f"import helper\nZ = 3{KERNEL}helper.X")
    assert get_value_and_hits(edited) == (1, 1)


def test_kernel_with_stale_callee_is_not_saved(load_modules):
    sources = (
        f"X = {LEVEL}\n@mm.kernel\ndef get_level(): return X",
        f"import helper{KERNEL}helper.get_level()",
    )
    module = load_modules(*sources, 1)
    module.helper.get_level()
    module.helper.X = 2
    module.get_value()
    assert load_modules(*sources, 2).get_value() == 2


def test_factory_kernels_from_different_processes_do_not_collide(load_modules, monkeypatch):
    factory = "def make_kernel(x):\n @mm.kernel\n def inner(): return x\n return inner"
    for level in (1, 2):
        monkeypatch.setattr(FunctionIdentity, "_unique_ids", itertools.count(10**6))
        load_modules(factory, "from helper import make_kernel").make_kernel(level)()
    both = f"import helper\none, two = map(helper.make_kernel, (1, 2)){KERNEL}one(), two()"
    assert load_modules(factory, both).get_value() == (1, 2)


def test_recursive_kernel_is_cached(load_modules):
    source = "@mm.kernel\ndef count_down(n): return 0 if n == 0 else 1 + count_down(n - 1)"
    for hits in (0, 1):
        count_down = load_modules(source, "from helper import count_down").count_down
        assert (count_down(3), count_down.stats.cache_hits.total()) == (3, hits)


def test_old_versions_are_pruned(load_modules, tmp_path, monkeypatch):
    monkeypatch.setattr("matchmark._util.jit.cache._MAX_VERSIONS", 2)
    for level in range(3):
        module = load_modules(*CASES["environment"], level)
        assert module.get_value() == level
    directory = tmp_path / module.get_value.stats.cache_path
    assert (
        sorted(file.suffix for file in directory.glob("kernel_module.*.nb?"))
        == [".nbc"] * 2 + [".nbi"] * 2
    )


def test_kernel_recompiles_when_argument_class_moves(tmp_path):
    (tmp_path / "first.py").write_text("import matchmark as mm\nget_x = mm.kernel(lambda p: p.x)")
    for module_name in "before", "after":
        module = tmp_path / f"{module_name}.py"
        module.write_text("import typing\nclass Point(typing.NamedTuple): x: int")
        script = f"import first, {module_name}; print(first.get_x({module_name}.Point(7)))"
        assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"7\n"
        module.unlink()


def test_read_only_installation_uses_cache_directory(load_modules, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setenv("MATCHMARK_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "__pycache__").touch()  # unlike permissions, a file at this path also blocks root
    for hits in (0, 1):
        load_modules("", f"{KERNEL}7")
        get_value = sys.modules["kernel_module"].get_value
        assert (get_value(), get_value.stats.cache_hits.total()) == (7, hits)
    assert list((tmp_path / "cache" / "kernels").rglob("*.nbc"))


def test_concurrent_processes_compile_kernel_once(tmp_path):
    # Each process waits until the other has also missed the cache.
    (tmp_path / "concurrent_kernel.py").write_text(
        f"""{HEADER}import pathlib, time
from numba.core import event
class Barrier(event.Listener):
    def on_start(self, _):
        pathlib.Path(f"missed-{{os.getpid()}}").touch()
        while len(list(pathlib.Path().glob("missed-*"))) < 2: time.sleep(0.01)
    def on_end(self, _): pass
event.register("numba:compile", Barrier()){KERNEL}7
print(get_value(), get_value.stats.cache_misses.total())"""
    )
    command = [sys.executable, "-c", "import concurrent_kernel"]
    processes = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(process.communicate()[0] for process in processes) == [b"7 0\n", b"7 1\n"]


def test_compile_error_releases_lock_and_leaves_gc_enabled(load_modules, tmp_path):
    get_value = load_modules("", f"{KERNEL}1 + 'a'").get_value
    with pytest.raises(TypingError):
        get_value()
    (lock,) = (tmp_path / get_value.stats.cache_path).glob("kernel_module.*.lock")
    script = f"import os; os.lockf(os.open({str(lock)!r}, os.O_WRONLY), os.F_TLOCK, 0)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert gc.isenabled()


@pytest.mark.parametrize(
    "package", ["matchmark", "matchmark_recommenders", "matchmark_policies", "matchmark_protocols"]
)
def test_bundled_kernels_have_fingerprints(package):
    """A kernel without a fingerprint is recompiled in every run."""
    actual = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    modules = [importlib.import_module(m.name) for m in actual if "__main__" not in m.name]
    kernels = [value for m in modules for value in vars(m).values() if is_jitted(value)]
    assert kernels
    assert [kernel.__name__ for kernel in kernels if not Fingerprint(kernel).digest] == []


def hide_attribute(module, name):
    """Return source that removes `module.name` for later importers, but not for numba itself."""
    return (
        f"stub = types.ModuleType({module!r}); vars(stub).update(vars(sys.modules[{module!r}]))\n"
        f"del stub.{name}; sys.modules[{module!r}] = stub"
    )


# The source that breaks numba's private interface before and after the kernels are decorated.
INTERFACE_CHANGES = {
    "cache import": (hide_attribute("numba.core.caching", "IndexDataCacheFile"), ""),
    "fingerprint import": (hide_attribute("numba.core.extending", "_Intrinsic"), ""),
    "attribute at import": (
        hide_attribute("numba.core.caching", "CompileResultCacheImpl")
        + "\nstub.CompileResultCacheImpl = object",
        "",
    ),
    "attribute at decoration": (
        "import matchmark._util.jit.cache as cache\ncache._KernelCacheImpl.locator = property()",
        "",
    ),
    "cache attribute at compilation": ("", "del inner._cache._py_func, outer._cache._py_func"),
    "fingerprint attribute at compilation": (
        "",
        "sys.modules['matchmark._util.jit.fingerprint'].templates = types.ModuleType('templates')",
    ),
}
FALLBACK_SCRIPT = """
import sys, types, numba, matchmark as mm
lazy from math import sqrt
lazy import cmath
{}
@mm.kernel(inline="always")
def inner(x): return sqrt(x)
@mm.kernel
def outer(x): return inner(x) + cmath.sqrt(x).real
{}
print(outer(4.0), type(outer._cache).__name__, outer.stats.cache_hits.total())
"""


@pytest.mark.parametrize("change", INTERFACE_CHANGES)
def test_kernel_falls_back_to_public_cache_when_private_interface_changes(tmp_path, change):
    (tmp_path / "fallback.py").write_text(FALLBACK_SCRIPT.format(*INTERFACE_CHANGES[change]))
    for hit_count in (0, 1):
        command = [sys.executable, "-c", "import fallback"]
        output = subprocess.check_output(command, cwd=tmp_path, text=True)
        assert output == f"4.0 FunctionCache {hit_count}\n"


def test_error_in_kernel_does_not_trigger_fallback(load_modules):
    source = "@extending.intrinsic\ndef fail(_): raise AttributeError('from the kernel')"
    get_value = load_modules(source, f"from helper import fail{KERNEL}fail()").get_value
    original_cache = get_value._cache
    with pytest.raises(AttributeError, match="from the kernel"):
        get_value()
    assert get_value._cache is original_cache
