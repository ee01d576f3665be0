"""The globals and closure variables that a function's bytecode refers to.

numba and cloudpickle read a function's globals directly, so lazy imports must be resolved first.
"""

import builtins
import dis
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

lazy from numba.extending import is_jitted

# Given the versions of Python, numpy and numba, a name identifies any function of these packages.
VERSIONED_PACKAGES = {
    *("builtins", "math", "cmath", "random", "_operator", "typing", "heapq", "_heapq"),
    *("functools", "_functools", "numpy", "numba", "llvmlite"),
}
UNRESOLVED = object()


def resolve_lazy_globals(function: FunctionType) -> None:
    for opname, (name, *_) in _find_dotted_names(function.__code__):
        value = function.__globals__.get(name)
        if opname == "LOAD_GLOBAL" and type(value) is LazyImportType:
            function.__globals__[name] = value.resolve()


def resolve_kernel_imports(function: Any, visited: set[FunctionType]) -> None:
    """Resolve the lazy imports of `function` and of every function that numba compiles into it."""
    function = function.py_func if is_jitted(function) else function
    if isinstance(function, FunctionType) and function not in visited:
        visited.add(function)
        if get_package_name(function) not in VERSIONED_PACKAGES | sys.stdlib_module_names:
            resolve_lazy_globals(function)
            for value in iterate_referenced_values(function):
                resolve_kernel_imports(value, visited)


def iterate_referenced_values(function: FunctionType) -> Iterator[Any]:
    """Yield the value of each name or `module.name`, or `UNRESOLVED` if it cannot be determined."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    scope = vars(builtins) | function.__globals__
    for opname, (name, *attributes) in _find_dotted_names(function.__code__):
        value = scope.get(name) if opname == "LOAD_GLOBAL" else None
        if opname == "IMPORT_NAME" and name.partition(".")[0] not in VERSIONED_PACKAGES:
            value = UNRESOLVED
        elif opname == "LOAD_DEREF" and name in cells:
            try:
                value = cells[name].cell_contents
            except ValueError:  # not assigned yet
                value = UNRESOLVED
        while attributes and isinstance(value, ModuleType):
            value = getattr(value, attributes.pop(0), UNRESOLVED)
        yield value


@cache
def _find_dotted_names(code: CodeType) -> list[tuple[str, list[str]]]:
    names: list[tuple[str, list[str]]] = []
    dotted_name: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "IMPORT_NAME"):
            names.append((instruction.opname, dotted_name := [instruction.argval]))
        elif instruction.opname == "LOAD_ATTR":
            dotted_name.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            dotted_name = []
    nested_code = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return names + [name for function in nested_code for name in _find_dotted_names(function)]


def get_module_name(value: Any) -> str:
    return getattr(value, "__module__", None) or type(value).__module__


def get_package_name(value: Any) -> str:
    return get_module_name(value).partition(".")[0]
