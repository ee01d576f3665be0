"""A model at every combination of some parameters' values."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from matchmark.errors import SpecError, format_suggestion, translate_plugin_errors
from matchmark.plugin.component import get_parameter_fields
from matchmark.plugin.configure import Configured
from matchmark.plugin.registry import Registry
from matchmark.plugin.specs import format_key
from matchmark.rec.data.events import Summary
from matchmark.rec.data.seeds import RandomStream, create_generator
from matchmark.rec.experiment.config import RecConfig

MAX_COMBINATIONS = 10_000

SearchSpace = Mapping[str, Sequence[Any]]


class Variant(NamedTuple):
    """A model, and the values that a sweep or a search gave it."""

    model: Configured
    swept: dict[str, str]


class ModelGrid(NamedTuple):
    """A model as it was named, the values to try, and each combination of them."""

    model: Configured
    space: SearchSpace
    variants: list[Variant]


def has_named_models(config: RecConfig) -> bool:
    """Whether the run names its models, with `-m` or by their own sweeps, in place of a suite."""
    return bool(config.model) or any(isinstance(table, dict) for table in config.sweep.values())


def build_model_grids(config: RecConfig, registry: Registry) -> list[ModelGrid]:
    """Each model with the values of `sweep`."""
    model_sweeps = {spec: table for spec, table in config.sweep.items() if isinstance(table, dict)}
    shared_sweep = {format_key(key): v for key, v in config.sweep.items() if isinstance(v, list)}
    sweeps_by_key = {
        registry.configure("model", spec).key: model_sweeps[spec] for spec in model_sweeps
    }
    models = registry.select_components("model", [*config.model, *model_sweeps], config.suite)
    known_keys = {key for model in models for key in _get_parameter_keys(model)}
    for key in shared_sweep.keys() - known_keys:
        raise SpecError(
            f"sweep: no model has a parameter '{key}'; {format_suggestion(key, known_keys)}"
        )
    grids = []
    for model in models:
        space = {
            k: v for k, v in shared_sweep.items() if k in _get_parameter_keys(model)
        } | sweeps_by_key.get(model.key, {})
        if config.tune and not space:
            for key, values in _get_declared_space(model).items():  # to validate them
                _build_variants(registry, model, {key: values})
        grids.append(ModelGrid(model, space, _build_variants(registry, model, space)))
    return grids


def _get_declared_space(model: Configured) -> SearchSpace:
    declared = model.component.search_space
    return {key: v for key, v in declared.items() if format_key(key) not in model.given.values}


def build_default_grid(
    registry: Registry, model: Configured, data: Summary, budget: int, seed: int
) -> ModelGrid:
    """The model's current setting, then up to `budget` - 1 settings of its search space."""
    with translate_plugin_errors(f"ignored_parameters of {model.spec} failed"):
        ignored = set(map(format_key, model.component.ignored_parameters(data)))
    space = {
        key: v for key, v in _get_declared_space(model).items() if format_key(key) not in ignored
    }
    default = Variant(model, {key: model.parameters[key] for key in map(format_key, space)})
    variants = {tuple(default.swept.values()): default}
    positions = {}
    for position in _sample_farthest_points([len(values) for values in space.values()], seed):
        if len(variants) == budget:
            break
        values = {key: space[key][index] for key, index in zip(space, position, strict=True)}
        variant = build_variant(registry, model, values)
        if variants.setdefault(tuple(variant.swept.values()), variant) is variant:
            positions[position] = variant
    # In the grid's order, settings that can reuse each other's work follow one another.
    return ModelGrid(
        model, space, [default, *(positions[position] for position in sorted(positions))]
    )


def _sample_farthest_points(sizes: list[int], seed: int) -> Iterator[tuple[int, ...]]:
    """Positions in a grid, each the farthest from those before it. A huge grid is sampled first."""
    if not sizes:
        return
    rng = create_generator(seed, RandomStream.TRIALS)
    if math.prod(sizes) > MAX_COMBINATIONS:
        positions = rng.integers(sizes, size=(MAX_COMBINATIONS, len(sizes)))
    else:
        positions = rng.permutation(np.array([*np.ndindex(*sizes)]))
    points = (positions + 0.5) / sizes
    # The distance to the boundary counts too, or the corners would take the whole budget.
    nearest = 4 * len(sizes) * np.minimum(points, 1 - points).min(axis=1) ** 2
    while nearest[farthest := nearest.argmax()] > 0:
        yield tuple(positions[farthest].tolist())
        nearest = np.minimum(nearest, np.square(points - points[farthest]).sum(axis=1))


def _build_variants(registry: Registry, model: Configured, space: SearchSpace) -> list[Variant]:
    """Every combination; the model itself if the space is empty."""
    count = math.prod(len(values) for values in space.values())
    if not 0 < count <= MAX_COMBINATIONS:
        raise SpecError(
            f"the sweep of {model.spec} has {count:,} combinations; "
            f"expected 1 to {MAX_COMBINATIONS:,}"
        )
    combinations = itertools.product(*space.values())
    return [build_variant(registry, model, dict(zip(space, c, strict=True))) for c in combinations]


def build_variant(registry: Registry, model: Configured, values: dict[str, Any]) -> Variant:
    if not values:
        return Variant(model, {})
    varied = registry.reconfigure(model, values)
    return Variant(varied, {key: varied.parameters[key] for key in map(format_key, values)})


def _get_parameter_keys(model: Configured) -> set[str]:
    return {format_key(field.name) for field in get_parameter_fields(type(model.component))}
