"""Loading plugins and looking up their classes by name. A faulty plugin is skipped."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import pluggy

from matchmark.errors import SpecError, describe_exception, format_suggestion
from matchmark.plugin import hookspecs
from matchmark.plugin.component import Component
from matchmark.plugin.configure import Configured, configure_object, configure_spec, override_values
from matchmark.plugin.hookspecs import PROJECT
from matchmark.plugin.one_file import PluginFile
from matchmark.plugin.specs import NAME, Spec
lazy from matchmark.plugin.probe import probe_plugin


class PluginKind(NamedTuple):
    """A kind of plugin class: its hook, the public name of its base class, and its list title."""

    hook: str
    base: str
    title: str


KINDS = {
    "model": PluginKind("matchmark_recommenders", "Recommender", "Recommenders (--model)"),
    "metric": PluginKind("matchmark_metrics", "Metric", "Metrics (--metric)"),
    "split": PluginKind("matchmark_splits", "Split", "Splits (--split)"),
    "dataset": PluginKind("matchmark_datasets", "DataSource", "Data sets (--data)"),
    "policy": PluginKind("matchmark_ad_policies", "AdPolicy", "Ad policies (--policy)"),
    "ctr": PluginKind("matchmark_ctr_learners", "CtrLearner", "Click-rate learners (--ctr)"),
    "instance": PluginKind("matchmark_ad_instances", "AdInstance", "Ad instances (--instance)"),
}
_HOOKS = [kind.hook for kind in KINDS.values()]


class RegistryEntry(NamedTuple):
    cls: type[Any]
    origin: str  # the package or file


class PluginProblem(NamedTuple):
    origin: str
    cause: str

    def __str__(self) -> str:
        return f"plugin {self.origin}: {self.cause}"


class Registry:
    """The installed plugins and those in `files`. A hook is called when its kind is first needed.

    `report` receives each problem's message. `timeout` lowers the time limit for loading a plugin.
    """

    def __init__(
        self,
        files: Iterable[Path] = (),
        report: Callable[[str], None] | None = None,
        timeout: float | None = None,
    ) -> None:
        self.problems: list[PluginProblem] = []
        self.versions: dict[str, str] = {}
        self._report = report or (lambda _: None)
        self._timeout, self._retry_probes = timeout, report is not None
        self._origins: dict[str, str] = {}
        self._entries: dict[str, dict[str, RegistryEntry]] = {}
        self._manager = hookspecs.PluginManager()

        points = [(p.dist.name, p.dist, p) for p in metadata.entry_points(group=PROJECT) if p.dist]
        self.bundled = frozenset(point.module for package, _, point in points if package == PROJECT)
        # Bundled plugins come first, so that no package can shadow their names.
        for package, dist, point in sorted(points, key=lambda p: (p[0] != PROJECT, p[0])):
            if package not in self.versions:
                self.versions[package] = dist.version
            target = f"{point.module}:{point.attr or ''}"
            load, name = partial(resolve_name, target), f"{dist.locate_file('')} {target}"
            if package == PROJECT or self._passes_probe(package, load, name):
                self._register_plugin(package, load)
        for path in files:
            file = PluginFile.read(Path(path))
            if self._passes_probe(str(path), file.load, str(file.path)):
                self._register_plugin(str(path), file.load)

    def get_entries(self, kind: str) -> dict[str, RegistryEntry]:
        """Return the valid classes of `kind` by name, in registration order."""
        if kind not in self._entries:
            self._entries[kind] = {}
            for implementation in getattr(self._manager.hook, KINDS[kind].hook).get_hookimpls():
                self._collect_classes(kind, implementation)
        return self._entries[kind]

    def get_classes(self, kind: str) -> dict[str, type[Any]]:
        return {name: entry.cls for name, entry in self.get_entries(kind).items()}

    def configure(self, kind: str, spec: Any) -> Configured:
        """Construct the component for `spec`, which is a string, a class or an instance."""
        if isinstance(spec, str):
            parsed, entries = Spec.parse(spec), self.get_entries(kind)
            if parsed.name not in entries:
                cause = " (a plugin error may be the cause)" if self.problems else ""
                advice = format_suggestion(parsed.name, entries).replace("@k", "@10")
                raise SpecError(f"unknown {kind} '{parsed.name}'{cause}; {advice}")
            return configure_spec(entries[parsed.name].cls, parsed, spec, self.configure)
        cls = spec if isinstance(spec, type) else type(spec)
        if not _is_of_kind(cls, kind):
            raise SpecError(f"expected a spec or a matchmark.{KINDS[kind].base}, got {spec!r}")
        return configure_object(spec)

    def reconfigure(self, base: Configured, changes: dict[str, Any]) -> Configured:
        return override_values(base, changes, self.configure)

    def select_components(
        self, kind: str, specs: Sequence[Any], suite: str = "quick"
    ) -> list[Configured]:
        """Configure `specs` without duplicates or, if there are none, every class in `suite`."""
        selected: dict[str, Configured] = {}
        classes = {name: cls for name, cls in self.get_classes(kind).items() if not cls.needs_input}
        in_suite = [name for name, cls in classes.items() if suite == "full" or not cls.slow]
        for spec in specs or in_suite:
            try:
                configured = self.configure(kind, spec)
            except SpecError as error:
                if specs:
                    raise
                self._report(f"skipped: {error}")
                continue
            first = selected.setdefault(configured.key, configured)
            if type(first.component) is not type(configured.component):
                raise SpecError(f"two different classes have the same spec '{configured.key}'")
        return list(selected.values())

    def _passes_probe(self, origin: str, load: Callable[[], object], name: str) -> bool:
        # Without `report`, this is a secondary registry of a run that has just probed the plugins.
        if fault := probe_plugin(load, name, self._timeout, retry=self._retry_probes):
            self._add_problem(origin, fault)
        return not fault

    def _register_plugin(self, origin: str, load: Callable[[], object]) -> None:
        with self._capture_errors(origin, "failed to import"):
            plugin = load()
            if self._manager.is_registered(plugin):
                return
            self._validate_hook_names(origin, plugin)
            name = f"{origin}#{len(self._origins)}"
            self._origins[name] = origin
            try:
                self._manager.register(plugin, name)
            except pluggy.PluginValidationError as error:
                self._manager.unregister(name=name)
                self._add_problem(origin, " ".join(str(error).replace(name, origin).split()))

    def _validate_hook_names(self, origin: str, plugin: object) -> None:
        has_hooks = False
        for name in dir(plugin):
            if self._manager.is_lazy_import(plugin, name):
                continue
            options = self._manager.parse_hookimpl_opts(plugin, name)
            hook = (options.get("specname") if options else None) or name
            looks_like_hook = name.startswith(f"{PROJECT}_") and callable(getattr(plugin, name))
            if options is None and not looks_like_hook:
                continue
            has_hooks = True
            if hook not in _HOOKS:
                advice = format_suggestion(hook, _HOOKS)
                self._add_problem(origin, f"unknown hook '{hook}'; {advice}")
            elif options is None:
                self._add_problem(origin, f"{name} lacks the @matchmark.hookimpl decorator")
        if not has_hooks:
            self._add_problem(origin, "no hook is implemented; mark one with @matchmark.hookimpl")

    def _collect_classes(self, kind: str, implementation: pluggy.HookImpl) -> None:
        origin, hook = self._origins[implementation.plugin_name], KINDS[kind].hook
        with self._capture_errors(origin, f"{hook} failed"):
            classes = implementation.function()
            if not isinstance(classes, list | tuple):
                self._add_problem(origin, f"{hook} must return a list of classes, not {classes!r}")
                return
            for cls in classes:
                if fault := self._find_class_error(kind, cls):
                    self._add_problem(origin, f"{hook}: {fault}")
                else:
                    self._entries[kind][cls.name + cls.name_suffix] = RegistryEntry(cls, origin)

    def _find_class_error(self, kind: str, cls: Any) -> str | None:
        if not _is_of_kind(cls, kind):
            return f"{cls!r} is not a class derived from matchmark.{KINDS[kind].base}"
        name = getattr(cls, "name", None)
        if not (isinstance(name, str) and re.fullmatch(NAME, name)):
            return f"{cls.__name__} needs a name of letters, digits and hyphens, not {name!r}"
        if missing := sorted(getattr(cls, "__abstractmethods__", ())):
            return f"{cls.__name__} does not define {', '.join(missing)}"
        if existing := self._entries[kind].get(name + cls.name_suffix):
            return f"skipped {cls.__name__}: '{name}' is registered by {existing.origin}; rename it"
        return None

    @contextmanager
    def _capture_errors(self, origin: str, context: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._add_problem(origin, f"{context}: {describe_exception(error)}")

    def _add_problem(self, origin: str, cause: str) -> None:
        self.problems.append(PluginProblem(origin, cause))
        self._report(str(self.problems[-1]))


def _is_of_kind(cls: Any, kind: str) -> bool:
    return isinstance(cls, type) and issubclass(cls, Component) and cls._kind == kind
