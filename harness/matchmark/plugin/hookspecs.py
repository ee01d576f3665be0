"""The hooks that a plugin may implement. Each returns a list of classes."""

import sys
from types import LazyImportType

import pluggy

from matchmark.plugin.component import Component

PROJECT = "matchmark"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

# mypy: disable-error-code="empty-body"


@hookspec
def matchmark_datasets() -> list[type[Component]]:
    """`DataSource`: named ratings data, for `--data`."""


@hookspec
def matchmark_splits() -> list[type[Component]]:
    """`Split`: ways to split ratings into training and test sets, for `--split`."""


@hookspec
def matchmark_recommenders() -> list[type[Component]]:
    """`Recommender`: models, for `--model`."""


@hookspec
def matchmark_metrics() -> list[type[Component]]:
    """`Metric`: metrics of rating predictions or of top-k recommendations, for `--metric`."""


@hookspec
def matchmark_ad_instances() -> list[type[Component]]:
    """`AdInstance`: markets with their queries, for `--instance`."""


@hookspec
def matchmark_ad_policies() -> list[type[Component]]:
    """`AdPolicy`: online allocation rules, for `--policy`."""


@hookspec
def matchmark_ctr_learners() -> list[type[Component]]:
    """`CtrLearner`: estimators of unknown click-through rates, for `--ctr`."""


class PluginManager(pluggy.PluginManager):
    """A manager of these hooks that leaves a plugin's lazy imports unresolved."""

    def __init__(self) -> None:
        super().__init__(PROJECT)
        self.add_hookspecs(sys.modules[__name__])

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        is_lazy = self.is_lazy_import(plugin, name)
        return None if is_lazy else super().parse_hookimpl_opts(plugin, name)

    def is_lazy_import(self, plugin: object, name: str) -> bool:
        """Whether reading attribute `name` of `plugin` would import something other than a hook."""
        value = getattr(plugin, "__dict__", {}).get(name)
        return type(value) is LazyImportType and not hasattr(self.hook, name)
