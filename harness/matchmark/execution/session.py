"""The resources of a run: the plugin registry, the executor and the task cache."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from matchmark._util.files import validate_output_path
from matchmark._util.progress import BatchProgress, LogSchedule, print_notice, show_progress
from matchmark._util.threads import count_usable_cores
from matchmark._util.versions import get_library_versions
from matchmark.errors import InputError, MatchmarkError, translate_plugin_errors
from matchmark.execution.cache import TaskCache, get_task_directory
from matchmark.execution.local.pool import Pool
from matchmark.execution.spill_file import SpillFile
from matchmark.execution.tasks import codec
from matchmark.execution.tasks.calls import FileDigestCache, prepare_call
from matchmark.execution.tasks.executor import Executor, Job, Limits
from matchmark.execution.tasks.log_records import get_log_levels, install_default_handler
from matchmark.execution.tasks.task import Task, TaskOutcome
from matchmark.plugin.component import find_possible_paths
from matchmark.plugin.configure import Configured
from matchmark.plugin.registry import Registry
lazy from matchmark.execution.dask.cluster import DaskExecutor
lazy from matchmark.execution.local.in_process import InProcessExecutor


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig:
    """How tasks run. `options` documents each field but `inputs`."""

    inputs: list[object]
    """Values that may name an input file."""
    plugin: list[Path]
    seed: int
    jobs: int | None
    timeout: float | None
    memory: int | None
    no_cache: bool
    scheduler: str | None
    in_process: bool


class _GuardedRegistry(Registry):
    """Rejects a spec whose input file is one of the run's outputs."""

    def __init__(self, config: ExecutionConfig, outputs: Sequence[Path]) -> None:
        self._outputs, files = outputs, config.plugin
        siblings = (module for file in files for module in file.parent.glob("*.py"))
        self.protect_inputs([*files, *siblings])
        super().__init__(files, print_notice, config.timeout)

    def protect_inputs(self, inputs: Collection[object]) -> None:
        for output in self._outputs:
            validate_output_path(output, inputs=inputs)

    def configure(self, kind: str, spec: Any) -> Configured:
        configured = super().configure(kind, spec)
        self.protect_inputs(list(find_possible_paths(configured.component)))
        if kind == "dataset" and self._outputs:
            with translate_plugin_errors(f"fetching {configured.spec} failed"):
                path = configured.component.fetch()
            self.protect_inputs([path])
        return configured


class Session:
    """A context manager that stops its executor on exit. `outputs` must not overwrite an input."""

    def __init__(self, config: ExecutionConfig, outputs: Sequence[Path] = ()) -> None:
        self.config, self.seed = config, config.seed
        self.registry = _GuardedRegistry(config, outputs)
        self.registry.protect_inputs(config.inputs)
        self.spill_file = SpillFile()
        self.failed_writes: list[InputError] = []
        """Raised only once the result is complete, so that the result is not lost."""
        self._hashes, self._log_schedule = FileDigestCache(), LogSchedule()
        self.extra_versions: dict[str, str] = {}  # of the optional libraries that were used
        self._executor = self._start_executor()
        self._cache = TaskCache(get_task_directory(), self._executor.is_unchanged)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.spill_file.close()
        self._executor.close(interrupted=not isinstance(error, MatchmarkError | None))

    def get_versions(self) -> dict[str, str]:
        """Return the versions of the plugins and libraries, locally and on remote workers."""
        local_versions = self.registry.versions | get_library_versions() | self.extra_versions
        return local_versions | self._executor.versions

    def execute[Value](
        self,
        tasks: Sequence[Task[Value]],
        label: str,
        transform: Callable[[Value], Value] = lambda value: value,
    ) -> list[TaskOutcome[Value]]:
        """Return each task's outcome, cached or computed. `transform` maps values on arrival."""
        outcomes: dict[int, TaskOutcome[Value]] = {}

        def record_outcome(index: int, outcome: TaskOutcome[Any]) -> None:
            if outcome.status == "ok" or outcome.value is not None:
                value = codec.get_return_validator(tasks[index].function)(outcome.value)
                outcome = replace(outcome, value=transform(value))
            outcomes[index] = outcome

        in_process = self.config.in_process
        cacheable = not (self.config.no_cache or in_process)  # a cached task reaches no breakpoint
        pending = []
        for index, task in enumerate(tasks):
            call = prepare_call(task, self._hashes, cacheable=cacheable, in_process=in_process)
            self.registry.protect_inputs(call.file_digests)  # a sweep sets parameters after parsing
            if call.key and (entry := self._cache.get(call.key)):
                record_outcome(index, TaskOutcome("ok", entry[0], cached=True))
            else:
                pending.append((index, call, task.data))
        progress = show_progress(label, len(pending), self._log_schedule)
        if in_process:  # a progress bar would overwrite a debugger's prompt
            progress = nullcontext(BatchProgress(label, len(pending)))
        with progress as batch, install_default_handler():
            batch.task_labels = [task.label for task in tasks]
            log_levels = get_log_levels()
            jobs = [Job(*job, log_levels) for job in pending]
            for job, outcome, dependencies in self._executor.run(jobs, batch.update_task):
                if job.call.key and dependencies is not None:
                    self._cache.put(job.call.key, outcome.value, dependencies)
                record_outcome(job.task_index, outcome)
                batch.finish_task(job.task_index)
        return [outcomes[index] for index in range(len(tasks))]

    def _start_executor(self) -> Executor:
        config = self.config
        if config.in_process:
            if config.timeout or config.memory or config.scheduler:
                print_notice("--in-process ignores --timeout, --memory and --scheduler")
            return InProcessExecutor(config.jobs or 1)
        limits = Limits(config.jobs or count_usable_cores(), config.timeout, config.memory)
        if config.scheduler:
            return DaskExecutor(config.scheduler, limits, self.registry.bundled)
        notice = "compiling the kernels for this machine; later runs load them from the cache"
        print_once = cache(lambda: print_notice(notice))
        return Pool(limits, self.registry.bundled, print_once)
