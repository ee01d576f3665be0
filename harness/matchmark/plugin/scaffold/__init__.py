"""Writing a new plugin package from the files in `template`."""

import re
from importlib import resources, util
from pathlib import Path
from string import Template
from typing import NamedTuple

from matchmark._util.files import save_file
from matchmark.errors import InputError
from matchmark.plugin.hookspecs import PROJECT

_TEMPLATE_PATHS = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hooks.py": "src/$module/__init__.py",
    "recommender.py": "src/$module/recommender.py",
    "policy.py": "src/$module/policy.py",
    "tests.py": "tests/test_$module.py",
}


class NewPlugin(NamedTuple):
    """The return value of `new_plugin`: the package's directory, its name and its spec names."""

    folder: Path
    package: str
    model: str
    policy: str


def new_plugin(name: str, folder: str | Path | None = None) -> NewPlugin:
    """Write the package `matchmark-<name>` to the directory `folder`, which defaults to `name`.

    It is installable, and has a working recommender, a policy and tests.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise InputError(
            f"invalid plugin name '{name}': expected a letter followed by letters, digits and "
            "hyphens (set the output directory with --folder)"
        )
    stem = name.lower().replace("_", "-").removeprefix(f"{PROJECT}-")
    plugin = NewPlugin(Path(folder or name), f"{PROJECT}-{stem}", f"{stem}-model", f"{stem}-policy")
    fields = plugin._asdict() | {"module": plugin.package.replace("-", "_")}
    if util.find_spec(fields["module"]):
        raise InputError(f"package {fields['module']} is already installed; choose another name")
    if plugin.folder.exists() and (not plugin.folder.is_dir() or any(plugin.folder.iterdir())):
        raise InputError(f"{plugin.folder} already exists; choose another name or --folder")
    for source, target in _TEMPLATE_PATHS.items():
        text = (resources.files(__name__) / "template" / f"{source}.txt").read_text("utf-8")
        path = plugin.folder / Template(target).substitute(fields)
        save_file(path, Template(text).substitute(fields))
    return plugin
