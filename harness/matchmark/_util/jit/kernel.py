"""The `kernel` decorator. It must work even if numba's private cache interface has changed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, overload

lazy import numba

from matchmark._util.references import resolve_kernel_imports
from matchmark._util.type_hints import quote_undefined_annotations
lazy from matchmark._util.jit.cache import KernelCache

_INTERFACE_ERRORS = (ImportError, AttributeError, TypeError, ValueError)


@overload
def kernel[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile `function` by `numba.njit(**options)`, with a disk cache and without the GIL."""
    if function is None:
        return lambda function: kernel(function, **options)
    quote_undefined_annotations(function)
    options = {"nogil": True, "error_model": "numpy"} | options
    if (dispatcher := numba.njit(**options)(function)) is function:  # NUMBA_DISABLE_JIT is set
        return function
    cache = None
    with suppress(RuntimeError):  # no writable directory or no source file: compile in every run
        try:
            cache = KernelCache(dispatcher)
        except _INTERFACE_ERRORS:
            dispatcher = numba.njit(**options | {"cache": True})(function)

    def compile_signature(*arguments: Any, **keywords: Any) -> Any:
        nonlocal cache
        resolve_kernel_imports(function, set())
        if cache:
            with suppress(*_INTERFACE_ERRORS), cache.scope_file_lock():
                return type(dispatcher).compile(dispatcher, *arguments, **keywords)
            with suppress(RuntimeError):
                dispatcher.enable_caching()  # what `cache=True` calls
        try:
            entry_point = type(dispatcher).compile(dispatcher, *arguments, **keywords)
        except BaseException:
            if cache:  # the error recurs with numba's cache, so the kernel caused it
                dispatcher._cache = cache
            raise
        cache = None
        return entry_point

    if not hasattr(dispatcher, "compile"):  # no way to defer the imports
        resolve_kernel_imports(function, set())
    dispatcher.compile = compile_signature
    return dispatcher
