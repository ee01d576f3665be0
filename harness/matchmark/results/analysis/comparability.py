"""Whether two results measured the same thing, allowing for aliases (`kfold`, `kfold:k=5`)."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from matchmark.results.migration import is_superseded
from matchmark.results.result import Result
from matchmark.results.schema import Input, MetricInfo, Protocol, Row, Setting

_MARKET_SETTINGS = ("reserve", "free-disposal")


class Difference(NamedTuple):
    """One reason why two results are not comparable."""

    kind: Literal[
        "input", "content", "split", "seed", "setting", "basis", "metric", "definition", "fallback"
    ]
    names: tuple[str, ...] = ()
    """What differs, the most general first: an input, then its tables or a split and a setting."""
    old: Setting = None
    new: Setting = None


def find_differences(baseline: Result, current: Result, metrics: list[str]) -> list[Difference]:
    """How the results differ in data, split or the definition of `metrics`."""
    in_metrics = _compare_metrics(baseline, current, metrics)
    return list(dict.fromkeys([*_compare_protocols(baseline, current), *in_metrics]))


def _compare_protocols(baseline: Result, current: Result) -> Iterator[Difference]:
    before, after = ({p.protocol_key: p for p in r.protocols} for r in (baseline, current))
    added = [protocol for key, protocol in after.items() if key not in before]
    for key, old in before.items():
        if key in after:
            yield from _compare_protocol(baseline, old, current, after[key])
            continue
        # Without a replacement, its rows are missing: a regression, not a difference.
        replacements = [new for new in added if new.track == old.track]
        if same_input := [new for new in replacements if new.input == old.input]:
            yield Difference("split", (old.input,), old.split, same_input[0].split)
        elif replacements:
            yield Difference("input", (), old.input, replacements[0].input)


def _compare_protocol(
    baseline: Result, old: Protocol, current: Result, new: Protocol
) -> Iterator[Difference]:
    old_hashes, new_hashes = baseline.get_input(old).hashes, current.get_input(new).hashes
    tables = [t for t in old_hashes | new_hashes if old_hashes.get(t) != new_hashes.get(t)]
    # These options change the hash of the bids, though the files are the same.
    if any(old.settings.get(name) != new.settings.get(name) for name in _MARKET_SETTINGS):
        tables = [table for table in tables if table != "bids"]
    if tables:
        yield Difference("content", (old.input, *tables))
        return
    old_rows = {row.key: row for row in baseline.get_rows(old) if _has_list_metrics(baseline, row)}
    for row in current.get_rows(new):
        stored = old_rows.get(row.key)
        is_fallback = row.audit.fallback_lists == 1 or (
            stored and stored.has_outdated_lists and old.facts.unseen_users == 1
        )
        if stored and stored.audit.fallback_lists is None and is_fallback:
            yield Difference("fallback", (row.key, old.split))
    for name, basis in old.bases.items():
        if new.bases.get(name, basis) != basis:
            yield Difference("basis", (name,), basis, new.bases[name])
    for name in old.settings | new.settings:
        before, after = old.settings.get(name), new.settings.get(name)
        if before == after or is_superseded(name):
            continue
        if name == "test ratings" and baseline.seed != current.seed:
            yield Difference("seed", (old.input, old.split, name), baseline.seed, current.seed)
        else:
            yield Difference("setting", (old.input, old.split, name), before, after)


def _has_list_metrics(result: Result, row: Row) -> bool:
    return any(info.on_lists and name in row.metrics for name, info in result.metrics.items())


def _compare_metrics(baseline: Result, current: Result, metrics: list[str]) -> Iterator[Difference]:
    tracks = {row.track for row in current.rows}
    for name in metrics:
        old, new = baseline.metrics[name], current.metrics.get(name)
        if new is None:
            if any(name in row.metrics and row.track in tracks for row in baseline.rows):
                yield Difference("metric", (name,))
        elif (old.definition, old.higher_is_better) != (new.definition, new.higher_is_better):
            yield Difference("definition", (name,), old.definition, new.definition)


def align_names(baseline: Result, current: Result) -> Result:
    """A copy of `current` that gives its inputs, splits and metrics the baseline's names."""
    current = current.model_copy(deep=True)
    before, after = ({(i.track, i.name): i for i in r.inputs} for r in (baseline, current))
    inputs = _match_aliases(before, after, _is_same_input)
    for data in current.inputs:
        _, data.name = inputs[data.track, data.name]
    records: list[Protocol | Row] = [*current.protocols, *current.rows]
    for record in records:
        _, record.input = inputs.get((record.track, record.input), (record.track, record.input))

    old, new = ({p.protocol_key: p for p in r.protocols} for r in (baseline, current))
    keys = _match_aliases(old, new, _is_same_split)
    for record in records:
        *_, record.split = keys.get(record.protocol_key, record.protocol_key)

    current.metrics = rename_metrics(baseline, current.metrics, current.rows)
    return current


def rename_metrics(
    baseline: Result, metrics: Mapping[str, MetricInfo], rows: list[Row]
) -> dict[str, MetricInfo]:
    """Rename the metrics of `rows` in place to the baseline's names; return `metrics` renamed."""
    names = _match_aliases(baseline.metrics, metrics, lambda a, b: a.spec == b.spec)

    def rename_keys[T](values: Mapping[str, T]) -> dict[str, T]:
        return {names.get(name, name): value for name, value in values.items()}

    for row in rows:
        row.metrics, row.samples = rename_keys(row.metrics), rename_keys(row.samples)
        row.tallies, row.intervals = rename_keys(row.tallies), rename_keys(row.intervals)
    return rename_keys(metrics)


def _match_aliases[K, T](
    before: Mapping[K, T], after: Mapping[K, T], is_same: Callable[[T, T], bool]
) -> dict[K, K]:
    """Map each name in `after` to its alias in `before`, or else to itself."""
    names = {name: name for name in after}
    for name in after:
        if name not in before:
            unmatched = (old for old in before if old not in names.values())
            names[name] = next((k for k in unmatched if is_same(before[k], after[name])), name)
    return names


def _is_same_input(old: Input, new: Input) -> bool:
    # No hash shows how an adaptive instance reacts, so known specs must agree too.
    specs_agree = old.spec == new.spec or None in (old.spec, new.spec)
    return bool(old.hashes) and old.hashes == new.hashes and specs_agree


def _is_same_split(old: Protocol, new: Protocol) -> bool:
    first, second = (
        (p.track, p.input, p.settings.get("test ratings"), p.item_scope, p.order, p.learner)
        for p in (old, new)
    )
    return first == second
