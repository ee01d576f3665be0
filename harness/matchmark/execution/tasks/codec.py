"""A task's value as JSON, arrays included. Unlike unpickling, decoding cannot execute code."""

import base64
import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, get_type_hints

import numpy as np
lazy import pydantic

_ARRAY_KEY = "__array__"

Event = Literal[
    "imported", "compiling", "compiled", "step", "loop", "partial", "ok", "failed", "log", "idle"
]
"""The types of message that a worker sends to its pool."""


def encode(value: Any) -> bytes:
    return json.dumps(value, default=_to_json_value).encode()


def decode(data: bytes) -> Any:
    return json.loads(data, object_hook=_restore_array)


def encode_report(event: Event, payload: Any) -> bytes:
    return b"%s %s" % (event.encode(), encode(payload))


def split_report(message: bytes) -> tuple[str, bytes]:
    """Split `message` into its event and its payload, which may never need decoding."""
    event, _, payload = message.partition(b" ")
    return event.decode(), payload


@cache
def get_return_validator(function: Callable[..., Any]) -> Callable[[Any], Any]:
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    return pydantic.TypeAdapter(get_type_hints(function)["return"], config=config).validate_python


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        text = base64.b64encode(value.tobytes()).decode()
        return {_ARRAY_KEY: [value.dtype.str, value.shape, text]}
    raise TypeError(f"a task must return JSON values or numeric arrays, got {type(value).__name__}")


def _restore_array(mapping: dict[str, Any]) -> Any:
    if _ARRAY_KEY not in mapping:
        return mapping
    dtype, shape, text = mapping[_ARRAY_KEY]
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
