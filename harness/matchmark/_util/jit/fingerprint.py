"""A hash of all that numba compiles into a kernel: code, constants and transitive callees."""

import inspect
import operator
import sys
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import imputils
from numba.core.extending import _Intrinsic
from numba.core.typing import templates
from numba.extending import is_jitted

from matchmark._util import references
from matchmark._util.arrays import compute_digest

_REPR_TYPES = (type(None), type(...), int, float, complex, str, bytes, slice, np.dtype)


class _UnsupportedValueError(Exception):
    """A value that the fingerprint cannot represent."""


class Fingerprint:
    """`digest` is None if a value is unsupported. A change in numba raises `AttributeError`."""

    def __init__(self, kernel: Any) -> None:
        self.kernels: list[Any] = []  # the kernel and its transitive callees
        self._tokens: list[Any] = [sys.version, np.__version__]
        self._callables: dict[int, tuple[int, Any]] = {}
        self._attributes: set[str] = set()
        self.digest: str | None = None
        with suppress(_UnsupportedValueError, OSError, ValueError, RecursionError):
            self._add_value(kernel)
            self._add_extensions()
            self.digest = compute_digest(*self._tokens)[:32]

    def _add_value(self, value: Any) -> None:
        self._tokens.append(type(value).__name__)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            content = compute_digest(np.frombuffer(value.tobytes(), np.uint8))
            self._tokens += [repr(value.dtype), value.shape, value.strides, content]
        elif isinstance(value, Enum):
            self._add_value((type(value), value.name))
        elif isinstance(value, _REPR_TYPES):
            self._tokens.append(repr(value))
        elif isinstance(value, types.Type | ir.Type):
            self._add_value((type(value), str(value)))
        elif isinstance(value, tuple | list):
            self._tokens.append(len(value))
            for member in (type(value), *value) if hasattr(value, "_fields") else value:
                self._add_value(member)
        elif isinstance(value, set | frozenset):
            self._add_value(sorted(value, key=repr))
        elif isinstance(value, dict):
            self._add_value(list(value.items()))
        elif isinstance(value, CodeType):
            self._attributes.update(value.co_names)
            arguments = value.co_varnames, value.co_argcount, value.co_flags
            self._tokens += [value.co_code, value.co_exceptiontable, value.co_names, arguments]
            self._add_value(value.co_consts)
        elif id(value) in self._callables:
            self._tokens.append(self._callables[id(value)][0])
        elif callable(value):
            self._callables[id(value)] = len(self._callables), value  # kept, to prevent id reuse
            self._add_callable(value)
        else:
            raise _UnsupportedValueError

    def _add_callable(self, value: Any) -> None:
        if is_jitted(value):
            self.kernels.append(value)
            self._add_value((value.py_func, sorted(value.targetoptions.items()), value.locals))
        elif isinstance(value, _Intrinsic):
            self._add_extension(value._defn)
        elif not (name := getattr(value, "__qualname__", None) or getattr(value, "__name__", "")):
            raise _UnsupportedValueError
        else:
            self._tokens += [
                references.get_module_name(value),
                name.partition("@")[0],
            ]  # see KernelCache
            if (package := references.get_package_name(value)) in references.VERSIONED_PACKAGES:
                return
            if isinstance(value, FunctionType) and package not in sys.stdlib_module_names:
                self._add_value((value.__code__, value.__defaults__, value.__kwdefaults__))
                self._add_value(list(references.iterate_referenced_values(value)))
            else:
                self._add_value(_describe_class(value))

    def _add_extension(self, function: Any) -> None:
        """Hash the whole source file of `function`, which may also register types and operators."""
        self._add_value((function, Path(inspect.getfile(function)).read_bytes()))

    def _add_extensions(self) -> None:
        """Add the overloads of all callees, transitively."""
        typed, lowered = templates.builtin_registry, imputils.builtin_registry
        sizes = len(typed.functions), len(typed.attributes), len(lowered.functions)
        pending = _list_extensions(*sizes)
        while used := [pair for pair in pending if self._is_referenced(pair[0])]:
            pending = [pair for pair in pending if pair not in used]
            for _, function in used:
                self._add_extension(function)

    def _is_referenced(self, target: Any) -> bool:
        if isinstance(target, str):
            return target in self._attributes
        return target is operator or id(target) in self._callables


@cache
def _list_extensions(*_registry_sizes: int) -> list[tuple[Any, Any]]:
    """List third-party overloads as (function or attribute name, implementation) pairs."""
    typed = (*templates.builtin_registry.functions, *templates.builtin_registry.attributes)
    if not (overloads := [template for template in typed if "_overload_func" in vars(template)]):
        raise AttributeError("no numba template has the attribute '_overload_func'")
    pairs = [(target, function) for function, target, _ in imputils.builtin_registry.functions]
    for template in overloads:
        target = getattr(template, "_attr", template.key)
        # Bytecode does not name operators, so `operator` represents all of them.
        target = operator if references.get_module_name(target) == "_operator" else target
        pairs.append((target, vars(template)["_overload_func"].__func__))
    versioned = references.VERSIONED_PACKAGES
    return [pair for pair in pairs if references.get_package_name(pair[1]) not in versioned]


def _describe_class(cls: Any) -> Any:
    if isinstance(cls, type):
        if issubclass(cls, Enum):
            return {name: member.value for name, member in cls.__members__.items()}
        if issubclass(cls, BaseException | types.Type):
            return [base.__name__ for base in cls.__mro__]
    if not hasattr(cls, "_field_defaults"):  # not a named tuple
        raise _UnsupportedValueError
    return cls._fields, cls._field_defaults
