"""Checking registered plugins, each in a worker, so that a crash is only a failed check."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from matchmark._util.progress import print_notice
from matchmark.errors import SpecError, format_suggestion
from matchmark.execution.session import ExecutionConfig, Session
from matchmark.execution.tasks.task import NO_DATA, Task
from matchmark.plugin.configure import Configured
from matchmark.plugin.registry import KINDS, Registry
from matchmark.plugin.specs import Spec
from matchmark.rec.data.dataset import DataSource
from matchmark.testing import Verdict, checks_for
from matchmark.testing.checks import Check, run_checks
from matchmark.testing.data_checks import check_status

_DEFAULT_TIMEOUT = 120.0


def check_installed(names: Sequence[str], config: ExecutionConfig) -> dict[str, list[Verdict]]:
    """Return verdicts for the specs or packages in `names`, or for every plugin class."""
    timeout = config.timeout or (None if config.in_process else _DEFAULT_TIMEOUT)
    with Session(replace(config, no_cache=True, timeout=timeout)) as session:
        registry = session.registry
        report, subjects = {}, {}
        for kind, spec in _select_specs(registry, names):
            try:
                subjects[f"{kind} {spec}"] = registry.configure(kind, spec)
            except SpecError as error:
                if spec in names:
                    raise
                # A model or policy joins the default run; the others may require parameters.
                if kind in ("model", "policy") or error.__cause__:
                    report[f"{kind} {spec}"] = [Verdict("defaults", str(error))]
                else:
                    print_notice(f"skipped: {error}")
        tasks = [_build_task(subject, subject.spec in names) for subject in subjects.values()]
        outcomes = session.execute(tasks, "Checking")
    for label, outcome in zip(subjects, outcomes, strict=True):
        report[label] = outcome.value or [Verdict("runs", f"{outcome.status}: {outcome.message}")]
    # A load error in another package does not fail the requested plugin.
    origins = [*names, *map(str, config.plugin)]
    for origin, cause in registry.problems:
        if not names or origin in origins:
            report.setdefault(f"plugin {origin}", []).append(Verdict("loads", cause))
    return report


def _select_specs(registry: Registry, names: Sequence[str]) -> list[tuple[str, str]]:
    entries = [
        (kind, name, entry.origin)
        for kind in KINDS
        for name, entry in registry.get_entries(kind).items()
        if not entry.cls.needs_input
    ]
    if not names:
        return [(kind, name) for kind, name, _ in entries]
    subjects = []
    for query in names:
        matches = [(kind, name) for kind, name, origin in entries if origin == query]
        if not matches and all(problem.origin != query for problem in registry.problems):
            matches = [(kind, query) for kind, name, _ in entries if name == Spec.parse(query).name]
            if not matches:
                known_names = {label for _, name, origin in entries for label in (name, origin)}
                hint = format_suggestion(query, known_names)
                raise SpecError(f"unknown plugin class or package '{query}'; {hint}")
        subjects += matches
    return subjects


def _build_task(subject: Configured, is_requested: bool) -> Task[list[Verdict]]:
    cls = type(subject.component)
    downloads = issubclass(cls, DataSource) and cls.fetch is not DataSource.fetch
    checks: list[Check] = [check_status] if downloads and not is_requested else checks_for(cls)
    return Task(subject.spec, NO_DATA, _run_checks, subject.component, checks)


def _run_checks(_: object, component: Any, checks: list[Check]) -> list[Verdict]:
    return run_checks(checks, component)
