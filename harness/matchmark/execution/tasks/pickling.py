"""Pickling plugin code that a worker cannot import, such as the classes of a script."""

import io
from annotationlib import ForwardRef
from collections.abc import Iterable
from contextlib import ExitStack
from types import FunctionType, ModuleType
from typing import Any, TypeAliasType

import cloudpickle

from matchmark._util.references import resolve_kernel_imports, resolve_lazy_globals
from matchmark._util.type_hints import quote_undefined_annotations


def dump_by_value(value: Any, modules: Iterable[ModuleType]) -> bytes:
    with ExitStack() as cleanup:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """cloudpickle cannot pickle lazy imports, or annotations that name undefined types."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ForwardRef):
            return str, (value.__forward_arg__,)
        if isinstance(value, TypeAliasType) and _is_pickled_by_value(value):
            return str, (value.__name__,)
        if isinstance(value, FunctionType) and _is_pickled_by_value(value):
            resolve_lazy_globals(value)
            quote_undefined_annotations(value)
        elif type(value).__module__.startswith("numba."):  # numba uses a separate pickler
            resolve_kernel_imports(value, set())
        return super().reducer_override(value)


def _is_pickled_by_value(value: FunctionType | TypeAliasType) -> bool:
    modules = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return value.__module__ in modules or "<locals>" in getattr(value, "__qualname__", "")
