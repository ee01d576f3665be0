"""The trend of each metric over several results, and the breaks in comparability."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from matchmark.results.analysis.comparability import Difference, align_names, find_differences
from matchmark.results.analysis.leaders import get_primary_metrics
from matchmark.results.result import Result
from matchmark.results.schema import Protocol, Row


@dataclass(frozen=True)
class Trend:
    """One metric on one input and split. Results are numbered from 1, the oldest."""

    metric: str
    higher_is_better: bool | None
    is_primary: bool
    protocol: Protocol
    """The latest."""
    numbers: list[int]
    """The results that have this protocol."""
    series: dict[str, dict[int, Row]]
    """Each model's or policy's row in each result, by its latest spec."""
    breaks: dict[int, Difference]
    """Why a result is not comparable with its predecessor."""

    def get_values(self, spec: str) -> dict[int, float]:
        rows = self.series[spec].items()
        return {n: row.metrics[self.metric] for n, row in rows if self.metric in row.metrics}

    def compute_change(self, spec: str) -> float | None:
        """The last value minus the first that is comparable with it, if there is one."""
        values = self.get_values(spec)
        last = max(values, default=0)
        last_break = max((number for number in self.breaks if number <= last), default=0)
        first = min((number for number in values if number >= last_break), default=0)
        return None if first == last else values[last] - values[first]

    def rank_specs(self) -> list[str]:
        """Best last value first. Discontinued series follow the current ones."""
        sign = -1 if self.higher_is_better else 1
        last = {spec: max(v.items()) for spec in self.series if (v := self.get_values(spec))}
        return sorted(last, key=lambda spec: (-last[spec][0], sign * last[spec][1]))


def sort_by_date(results: Iterable[Result]) -> list[Result]:
    """Oldest first. Undated results predate the date field, and keep their order."""
    return sorted(results, key=lambda result: result.origin.date or "")


def compute_trends(results: Sequence[Result]) -> list[Trend]:
    """One for each metric on each input and split, those of the primary metrics first."""
    *earlier, latest = sort_by_date(results)
    aligned = dict(enumerate([*(align_names(latest, r) for r in earlier), latest], start=1))
    trends = []
    for chain in _chain_protocols(aligned):
        rows = {n: aligned[n].get_rows(protocol) for n, protocol in chain.items()}
        infos = {name: info for n in chain for name, info in aligned[n].metrics.items()}
        primary = {name for n in chain for name in get_primary_metrics(aligned[n], rows[n])}
        subsets = {n: aligned[n].model_copy(update={"protocols": [p]}) for n, p in chain.items()}
        for metric, info in infos.items():
            if measured := [n for n in chain if any(metric in row.metrics for row in rows[n])]:
                header = metric, info.higher_is_better, metric in primary, chain[max(chain)]
                breaks = dict(_find_breaks(subsets, measured, metric))
                trends.append(Trend(*header, list(chain), _group_series(rows, metric), breaks))
    return sorted(trends, key=lambda trend: not trend.is_primary)


def _chain_protocols(results: dict[int, Result]) -> list[dict[int, Protocol]]:
    """Each input and split's protocol by result. A new one continues one that never recurs."""
    last_seen = {p.protocol_key: n for n, result in results.items() for p in result.protocols}
    chains: dict[tuple[str, str, str], dict[int, Protocol]] = {}
    for number, result in results.items():
        for protocol in result.protocols:
            track, input_name, _ = key = protocol.protocol_key
            if key not in chains:
                ended = [old for old in chains if old[0] == track and last_seen[old] < number]
                ended.sort(key=lambda old: old[1] != input_name)
                chains[key] = chains.pop(ended[0]) if ended else {}
            chains[key][number] = protocol
    return sorted(chains.values(), key=max, reverse=True)


def _group_series(rows: dict[int, list[Row]], metric: str) -> dict[str, dict[int, Row]]:
    by_key: dict[str, dict[int, Row]] = {}
    for number in reversed(rows):
        for row in rows[number]:
            if metric in row.metrics or row.status != "ok":
                by_key.setdefault(row.key, {})[number] = row
    return {series[max(series)].spec: series for series in by_key.values()}


def _find_breaks(
    results: dict[int, Result], numbers: list[int], metric: str
) -> Iterator[tuple[int, Difference]]:
    for previous, number in pairwise(numbers):
        if differences := find_differences(results[previous], results[number], [metric]):
            yield number, differences[0]
