"""The command and the experiment file that reproduce a result."""

import shlex
from collections.abc import Iterator
from typing import Any

import tomli_w

from matchmark.options import commands
from matchmark.options.declarations import Option, Options
from matchmark.options.origin import PYTHON_PREFIX
from matchmark.plugin.specs import format_value
from matchmark.reports.document import EXPERIMENT_FILE, Reproduction
from matchmark.results.result import Result

_COMMANDS: dict[str, type[Options]] = {
    "run": commands.RunCommand,
    "rec": commands.RecCommand,
    "tune": commands.TuneCommand,
    "ads": commands.AdsCommand,
    "worst-case": commands.WorstCaseCommand,
}
_PLACEHOLDER_COMMENT = f"# Put a path or a spec in place of each {PYTHON_PREFIX}...>.\n"


class _RequiresFileError(Exception):
    """An option value cannot be expressed on the command line."""


def build_reproduction(result: Result) -> Reproduction | None:
    """Return None if `result` does not record its options."""
    command = result.origin.command
    if command not in _COMMANDS:
        return None
    options = {name: value for name, value in result.origin.options.items() if value is not None}
    options |= {name: value for name, value in _pin_protocol(result) if name not in options}
    preface = _PLACEHOLDER_COMMENT if PYTHON_PREFIX in str(options) else ""
    experiment = preface + tomli_w.dumps({"track": ["rec", "ads"]} | options)

    implied = {"track", "tune"} if command == "tune" else {"track"}
    explicit = {name: value for name, value in options.items() if name not in implied}
    try:
        line = " ".join(["matchmark", command, *_format_arguments(_COMMANDS[command], explicit)])
    except _RequiresFileError:
        return Reproduction(f"matchmark run {EXPERIMENT_FILE}", experiment, needs_file=True)
    return Reproduction(preface + line, experiment * (command != "worst-case"), needs_file=False)


def _pin_protocol(result: Result) -> Iterator[tuple[str, Any]]:
    """Yield the options that `auto` did not select, as in a gate's run or a 0.2.0 result."""
    protocols = [p for p in result.protocols if p.track == "rec" and not p.reason]
    if specs := [protocol.split_spec for protocol in protocols if protocol.split_spec]:
        yield "split", list(dict.fromkeys(specs))
    if any(p.facts.seen_pairs and not (p.item_scope or "seen" in p.settings) for p in protocols):
        yield "seen", "exclude"


def _format_arguments(group: type[Options], options: dict[str, Any]) -> Iterator[str]:
    """Yield quoted arguments, in which a shell expands only a path's `~`."""
    for name, value in options.items():
        if not (option := group.get_options().get(name.replace("-", "_"))):
            raise _RequiresFileError
        declaration = option.declaration
        flag = declaration.short or f"--{name}"
        if value is True or value == declaration.flag_value:
            yield flag
            continue
        for text in _format_values(option, value):
            # After a flag with an optional argument, click parses `-1` as another flag.
            if not text.isprintable() or (declaration.flag_value is not None and text[:1] == "-"):
                raise _RequiresFileError
            home = "~/" if declaration.is_input and text.startswith("~/") else ""
            yield from (flag, home + shlex.quote(text.removeprefix(home)))


def _format_values(option: Option, value: Any) -> list[str]:
    """Return the argument for each occurrence of the option's flag."""
    if isinstance(value, dict) and option.is_repeatable:
        return [f"{key}={_join_with_commas(values)}" for key, values in value.items()]
    if isinstance(value, dict):
        return [_join_with_commas([f"{key}={format_value(entry)}" for key, entry in value.items()])]
    if isinstance(value, list) and not option.is_repeatable:
        return [_join_with_commas(value)]
    values = value if isinstance(value, list) else [value]
    if any(isinstance(entry, dict) for entry in values):
        raise _RequiresFileError
    return list(map(format_value, values))


def _join_with_commas(values: Any) -> str:
    texts = list(map(format_value, values))
    if isinstance(values, dict) or any("," in text for text in texts):
        raise _RequiresFileError
    return ",".join(texts)
