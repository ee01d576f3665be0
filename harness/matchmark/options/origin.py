"""A result's provenance: date, git commit, command and options."""

import math
import subprocess
from collections.abc import Mapping
from dataclasses import MISSING
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from matchmark._util.files import shorten_path
from matchmark.options.ads import AdOptions, AdversaryOptions
from matchmark.options.commands import Experiment
from matchmark.options.declarations import Option, Options
from matchmark.options.rec import RecOptions
from matchmark.plugin.component import Component
from matchmark.plugin.specs import format_key, format_value, get_spec, get_spec_name
from matchmark.results.schema import Origin

PYTHON_PREFIX = "<from Python: "
"""Placeholder prefix for a Python object, which no file or command line can express."""

_GROUPS: tuple[type[Options], ...] = (RecOptions, AdOptions, AdversaryOptions)
_RECORDED_OPTIONS = {"track", "seed", "suite", "plugin"}.union(*(g.get_options() for g in _GROUPS))
_RECORDED_OPTIONS -= {"export", "save"}


def describe_origin(options: Options) -> Origin:
    """Record the time, the git commit, and the non-default options that affect metric values."""
    commit = _run_git("rev-parse", "--verify", "HEAD").strip()
    changed = {}
    for name, option in options.get_options().items():
        if name in _RECORDED_OPTIONS:
            field, value = option.field, _to_json(option, getattr(options, name))
            default = field.default if field.default_factory is MISSING else field.default_factory()
            if value != _to_json(option, default):
                changed[format_key(name)] = value
    return Origin(
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=commit or None,
        modified=bool(commit and _run_git("status", "--porcelain", "--untracked-files=no")),
        command=_get_command_name(options),
        options=changed,
    )


def _get_command_name(options: Options) -> str:
    if not isinstance(options, Experiment):
        return "worst-case"
    if len(set(options.track)) > 1:
        return "run"
    return "tune" if options.tune and (options.model or options.sweep) else options.track[0]


def _to_json(option: Option, value: Any) -> JsonValue:
    """Convert an option's value to its experiment file form."""
    if isinstance(value, list | tuple):
        return [_to_json(option, member) for member in value]
    if isinstance(value, Mapping) and option.field.name == "data":
        schema = RecOptions.get_options()
        return {format_key(name): _to_json(schema[name], entry) for name, entry in value.items()}
    if isinstance(value, Mapping):
        return {str(key): _to_json(option, entry) for key, entry in value.items()}
    if isinstance(value, str | Path):
        return shorten_path(str(value)) if option.declaration.is_input else str(value)
    if isinstance(value, Component):
        return f"{PYTHON_PREFIX}{get_spec(value)}>"
    if isinstance(value, type) and issubclass(value, Component):
        return f"{PYTHON_PREFIX}{get_spec_name(value)}>"
    if type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if option.field.name == "sweep":  # none, inf and NumPy's numbers
        return format_value(value)
    return None if value is None else f"{PYTHON_PREFIX}{type(value).__name__}>"


def _run_git(*arguments: str) -> str:
    """Return git's stdout, or an empty string if git fails or is not installed."""
    try:
        return subprocess.check_output(["git", *arguments], stderr=subprocess.DEVNULL, text=True)
    except OSError, subprocess.SubprocessError:
        return ""
