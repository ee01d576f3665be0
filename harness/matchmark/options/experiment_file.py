"""Experiment files: the options of a run, as TOML."""

import tomllib
from pathlib import Path
from typing import Any

from matchmark._util.files import expand_home, validate_output_path
from matchmark.ads.data.config import KNOWN_FORECAST
from matchmark.errors import InputError
from matchmark.options.ads import AdOptions
from matchmark.options.commands import Experiment, GateCommand, RunCommand
from matchmark.options.common import File
from matchmark.options.declarations import Options
from matchmark.options.rec import RecOptions

_TRACK_OPTIONS: dict[str, type[Options]] = {"rec": RecOptions, "ads": AdOptions}


def read_experiment(command: RunCommand) -> Experiment:
    """Merge file and command options. The tracks that have options run; both, if neither has."""
    path = command.experiment
    file_options = {} if path is None else _read_options(path)
    Experiment.validate(file_options, str(path))
    tables = file_options.pop("track", [])
    tracks = [
        track
        for track, options in _TRACK_OPTIONS.items()
        if track in tables or file_options.keys() & options.get_options().keys()
    ]
    overrides = {k: v for k, v in command.explicit_values.items() if k != "experiment"}
    experiment = Experiment.validate({"track": tracks or None} | file_options | overrides)
    if experiment.out:
        validate_output_path(experiment.out, inputs=(path,))
    return experiment


def read_gated_experiment(command: GateCommand) -> tuple[Experiment, Path]:
    """Return the experiment as the gate runs it, and the baseline's path."""
    shared = {k: v for k, v in command.explicit_values.items() if k in RunCommand.get_options()}
    experiment = read_experiment(RunCommand.validate(shared))
    baseline = command.experiment.with_suffix(".json")
    if experiment.out and expand_home(experiment.out).resolve() == baseline.resolve():
        experiment.out = None  # only --accept writes the baseline, and only if every row ran
    experiment.export = None  # its files are named by repeat, and the gate chooses those
    experiment.no_cache |= command.slowdown is not None
    return experiment, baseline


def _read_options(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the experiment file: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid UTF-8 TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: TOML arrays or tables are nested too deeply") from None
    if not document:
        raise InputError(f"{path}: no options set; for the default experiment, omit the file")

    # Options may be at the top level, or under [rec] and [ads].
    tracks = [track for track in _TRACK_OPTIONS if isinstance(document.get(track), dict)]
    options: dict[str, Any] = {"track": tracks}
    for table in (*(document.pop(track) for track in tracks), document):
        for key, value in table.items():
            if (name := key.replace("-", "_")) in options and name != "track":
                raise InputError(f"{path}: {key} is set twice")
            options[name] = value
    return {name: _resolve_paths(path, name, value) for name, value in options.items()}


def _resolve_paths(file: Path, name: str, value: Any) -> Any:
    """Resolve paths relative to the experiment file. `data` may be a dataset name instead."""
    option = Experiment.get_options().get(name)
    if isinstance(value, list):
        return [_resolve_paths(file, name, member) for member in value]
    if name == "data" and isinstance(value, dict):
        return {key: _resolve_paths(file, key.replace("-", "_"), v) for key, v in value.items()}
    is_path = option and (option.declaration.is_input or option.field.type is File)
    if not (is_path and isinstance(value, str) and value):
        return value
    if name == "forecast" and value == KNOWN_FORECAST:
        return value
    path = file.parent / expand_home(value)
    return value if name == "data" and not path.exists() else str(path)
