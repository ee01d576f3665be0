"""Helpers that several test files use."""

import io
import json
import os
import re
import subprocess
import sys
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
COMMAND = [sys.executable, "-m", "matchmark"]


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return {row["spec"]: row for row in json.loads(self.out)["rows"]}


def run_cli(*arguments, **options):
    """Run matchmark in a subprocess."""
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in process.stderr, process.stderr
    return CommandResult(process.returncode, process.stdout, process.stderr)


def make_ratings_frame(n_users=120, n_items=50, seed=0):
    """Return five-star ratings with biases, two factors and times, in random order."""
    rng = np.random.default_rng(seed)
    users, items = np.nonzero(rng.random((n_users, n_items)) < np.linspace(0.6, 0.1, n_items))
    p, q = rng.normal(size=(n_users, 3)), rng.normal(size=(n_items, 3))
    interaction = (p[users, 1:] * q[items, 1:]).sum(axis=1)
    scores = 3.4 + 0.5 * (p[users, 0] + q[items, 0] + interaction) + rng.normal(0, 0.4, len(users))
    frame = pd.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"i{item}" for item in items],
            "rating": scores.round().clip(1, 5),
            "time": rng.integers(10**9, 10**9 + 10**8, len(users)),
        }
    )
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


def build_zip(members):
    """Return a ZIP archive of `members` with fixed timestamps."""
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        for name, content in members.items():
            writer.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def reset_modification_times(directory):
    """Set a fixed modification time under `directory`, so that archives are reproducible."""
    for path in (directory, *directory.rglob("*")):
        os.utime(path, (10**9, 10**9))
    return directory


def build_reproducible_xlsx(write):
    """Return the workbook that `write` saves, with fixed timestamps."""
    write(file := io.BytesIO())
    with zipfile.ZipFile(file) as workbook:
        members = {name: workbook.read(name) for name in workbook.namelist()}
    properties = "docProps/core.xml"
    members[properties] = re.sub(rb"[\d-]+T[\d:]+Z", b"2000-01-01T00:00:00Z", members[properties])
    return build_zip(members)


PLUGIN_HEADER = """\
import ctypes, os, sys, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np
import matchmark as mm

class Sound(mm.Recommender):
    def fit(self, train, rng):
        self.mean = train.mean
    def predict(self, pairs):
        return np.full(len(pairs), self.mean)

@mm.hookimpl
def matchmark_recommenders():
    return [cls for cls in Sound.__subclasses__() if hasattr(cls, "name")]

"""


def write_plugin(path, source):
    """Write a single-file plugin that registers every named subclass of `Sound`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PLUGIN_HEADER + source)
    return path


def install_metadata(site, package, version="1.0", plugin=None):
    """Write the dist-info that pip would install for `package` into `site`."""
    info = site / f"{package}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    if plugin:
        (info / "entry_points.txt").write_text(f"[matchmark]\n{package} = {plugin}\n")
    return info


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {seconds} s"
        time.sleep(0.05)


def run_doc_examples(page, directory, bin_directory, substitutions=None):
    """Save each code block of `page` that names a file, and run the others.

    `substitutions` maps patterns to replacements that shrink a large example.
    """
    text = page.read_text()
    for pattern, replacement in (substitutions or {}).items():
        text = re.sub(pattern, replacement, text, flags=re.M)
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    runners = {"sh": ["bash", "-ec"], "python": ["python", "-c"]}
    outputs = []
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
        if file_match := re.match(r"# (\S+\.(?:py|toml|csv))\n", code):
            (directory / file_match[1]).parent.mkdir(exist_ok=True)
            (directory / file_match[1]).write_text(code)
        elif language in runners:
            command = [*runners[language], code]
            process = subprocess.run(
                command, cwd=directory, env=environment, capture_output=True, text=True
            )
            assert process.returncode == 0, f"{code}\n{process.stdout}\n{process.stderr}"
            outputs.append(process.stdout)
    assert outputs
    return outputs
