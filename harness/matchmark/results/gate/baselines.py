"""Recording the gate's baseline without overwriting a valid one."""

from collections.abc import Iterable
from pathlib import Path

from matchmark._util.files import validate_output_path
from matchmark.errors import InputError, ModelError
from matchmark.results.result import Result


def validate_baseline_path(path: Path, inputs: Iterable[object]) -> None:
    """Reject an unrelated file at `path`. A corrupt result may be overwritten."""
    validate_output_path(path, inputs=inputs)
    if path.is_file():
        with path.open("rb") as file:
            prefix = file.read(2**20)
        if prefix.strip() and b'"format"' not in prefix:
            raise InputError(
                f"{path}: the baseline would overwrite a file that is not a result; "
                "rename it or the experiment"
            )


def convert_to_baseline(result: Result, path: Path) -> Result:
    """`result` without the samples of deterministic models. Raises if any row failed."""
    if result.failed:
        causes = [f"  {row.key} on {row.input}: {row.message}" for row in result.failed]
        raise ModelError("\n".join([f"{path} was not written, as these rows failed:", *causes]))
    rows = [r.model_copy(update={"samples": {}}) if r.random is False else r for r in result.rows]
    return result.model_copy(update={"rows": rows})
