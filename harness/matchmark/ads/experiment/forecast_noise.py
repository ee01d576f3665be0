"""Sensitivity to forecast error: repeats of a run with increasing noise in the forecast."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from matchmark._util.arrays import compute_digest, read_only
from matchmark.ads.data.market import Forecast, Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.evaluation.measure import PolicyRun
from matchmark.execution.session import Session
from matchmark.execution.tasks.task import SharedData, Task
from matchmark.results.schema import Chart, Diagnostic, Row

_MAX_NOISE = 3.0


class ForecastRun(NamedTuple):
    row: Row
    task: Task[PolicyRun | None]
    workload: Workload


def add_noise(forecast: Forecast, noise: float, seed: int) -> Forecast:
    """Multiply each count by e^(`noise` x z). A keyword's normal draw z depends only on `seed`."""
    draws = np.random.default_rng(seed).standard_normal(len(forecast.counts))
    return replace(forecast, counts=read_only(forecast.counts * np.exp(noise * draws), np.float64))


def compute_forecast_error(forecast: Forecast, workload: Workload) -> float:
    """Return the total variation distance between `forecast` and the workload's queries."""
    actual = workload.counts / len(workload.queries)
    return max(0.0, 1 - float(np.minimum(forecast.expected(1)[: len(actual)], actual).sum()))


def add_noise_charts(runs: list[ForecastRun], steps: int, seed: int, session: Session) -> None:
    inputs: dict[str, SharedData[Workload]] = {}
    points: dict[Task[PolicyRun | None], tuple[Row, float]] = {}
    for row, task, workload in runs:
        forecast = workload.market.forecast
        assert forecast is not None
        error = compute_forecast_error(forecast, workload)
        row.charts["forecast"] = Chart(x=[error], y=[row.metrics["ratio"]])
        for step in range(1, steps + 1):
            # Quadratic spacing, since a forecast loses its advantage at low noise.
            noisy = add_noise(forecast, _MAX_NOISE * (step / steps) ** 2, seed)
            key = compute_digest(task.data.digest, noisy.counts)
            data = inputs.setdefault(key, SharedData(key, partial(workload.with_forecast, noisy)))
            noisy_task = Task(task.label, data, task.function, *task.arguments)
            points[noisy_task] = row, compute_forecast_error(noisy, workload)

    outcomes = session.execute(list(points), "Noisy forecasts")
    for (row, error), outcome in zip(points.values(), outcomes, strict=True):
        assert row.ads is not None
        if not (run := outcome.value):
            failure = {"error": error, "cause": outcome.message}
            row.ads.diagnostics.append(Diagnostic(code="noisy-forecast-failed", parameters=failure))
            continue
        chart = row.charts["forecast"]
        chart.x.append(error)
        chart.y.append(float(np.mean(run.revenues)) / MICROS / row.metrics["optimum"])
