"""The result row of a policy's revenues and an input's optimum."""

import numpy as np

from matchmark.ads.contracts.policy import takes_forecast
from matchmark.ads.data.config import KNOWN_FORECAST
from matchmark.ads.data.market import Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.evaluation.guarantees import is_guarantee_disproved
from matchmark.ads.evaluation.measure import Optima, PolicyRun
from matchmark.execution.tasks.task import TaskOutcome
from matchmark.plugin.component import get_baseline_role
from matchmark.plugin.configure import Configured
from matchmark.results.analysis.statistics import compute_t_interval
from matchmark.results.schema import AdFacts, Chart, Diagnostic, MetricInfo, Protocol, Row, Step

_DESCRIPTIONS = {
    "ratio": "Revenue divided by that of the optimal offline allocation.",
    "revenue": "The total charged to advertisers; in an impression log, the total value allocated.",
    "optimum": "The maximum revenue of any allocation, or an upper bound on it.",
    "optimum-lower": "A lower bound on the optimum: the better of an offline plan and this policy.",
    "learning-loss": "The revenue lost by having to learn the click rates.",
    "allocation-loss": "The optimum minus the policy's revenue with the true click rates.",
    "out-early": "The number of advertisers unable to pay any bid after 90% of the queries.",
    "pacing-gap": "The mean gap between the fractions of budget spent and of horizon elapsed.",
}
METRICS = {
    name: MetricInfo(
        name=name,
        spec=name,
        meaning=meaning,
        higher_is_better=True if name in ("ratio", "revenue") else None,
        table="ads",
        definition="version 1",
    )
    for name, meaning in _DESCRIPTIONS.items()
}


def build_row(
    policy: Configured,
    protocol: Protocol,
    workload: Workload,
    simulated: TaskOutcome[PolicyRun | None],
    solved: TaskOutcome[Optima] | None,
) -> Row:
    """Build the row. Its ratio is the mean revenue divided by the mean optimum."""
    row = Row(
        track="ads",
        spec=policy.spec,
        key=policy.key,
        input=protocol.input,
        split=protocol.split,
        status=simulated.status,
        message=simulated.message,
        traceback=simulated.traceback,
        parameters=policy.parameters,
        baseline_for=get_baseline_role(type(policy.component)),
    )
    run = simulated.value
    optima = solved.value if solved else run and run.optima
    if run and solved and not optima:
        row.status, row.message = solved.status, f"the optimum: {solved.message}"
        row.traceback = solved.traceback
    if not (run and optima):
        return row

    uppers, lowers, methods = zip(*optima.values, strict=True)
    revenues, known_ctr_revenues = run.revenues, run.known_ctr_revenues
    if not known_ctr_revenues and len(lowers) == len(revenues):  # this allocation is feasible
        lowers = tuple(map(max, lowers, revenues, strict=True))
    revenue, optimum, lower = (sum(micros) / len(micros) for micros in (revenues, uppers, lowers))
    amounts = {"revenue": revenue, "optimum": optimum, "optimum-lower": lower}
    if known_ctr_revenues:
        known_ctr = sum(known_ctr_revenues) / len(known_ctr_revenues)
        amounts |= {"learning-loss": known_ctr - revenue, "allocation-loss": optimum - known_ctr}
    row.metrics = {"ratio": revenue / optimum} if optimum else {}
    row.metrics |= {name: micros / MICROS for name, micros in amounts.items()} | run.pacing

    if run.is_random:
        samples = np.array(revenues, float)
        row.samples["revenue"] = (samples / MICROS).tolist()
        if ratio := row.metrics.get("ratio"):
            # Delta method: each trial's first-order contribution to a ratio of means.
            row.samples["ratio"] = (ratio + (samples - ratio * np.array(uppers)) / optimum).tolist()
        if len(samples) > 1:
            row.intervals = {name: compute_t_interval(row.samples[name]) for name in row.samples}
    row.seconds = run.seconds | optima.seconds
    row.cached = simulated.cached or bool(solved and solved.cached)
    row.charts["spend"] = Chart(x=run.spend[0], y=run.spend[1])
    spends_all = min(lowers) == workload.market.budget_micros.sum()
    guarantee = run.guarantees.if_optimum_spends_all if spends_all else run.guarantees.unconditional
    diagnostics = [Diagnostic(code="known-horizon")] if policy.component.needs_horizon else []
    evidence = revenues, lowers, run.randomised
    if guarantee is not None and is_guarantee_disproved(guarantee, *evidence):
        claim = {"guarantee": guarantee, "input": row.input}
        diagnostics.append(Diagnostic(code="disproved-guarantee", parameters=claim))
        guarantee = None
    if run.read_ahead:
        diagnostics.append(Diagnostic(code="reads-bids"))
    if policy.component.arrivals == "random" and protocol.order == "given":
        diagnostics.append(Diagnostic(code="assumes-random-order"))
    forecast = protocol.settings.get("forecast")
    if forecast and takes_forecast(policy.component, workload.market):
        code = "known-counts" if forecast == KNOWN_FORECAST else "uses-forecast"
        diagnostics.append(Diagnostic(code=code))
    row.ads = AdFacts(
        optimum_method=" or ".join(sorted(set(methods))),
        optimum_exact=all(upper == lower for upper, lower, _ in optima.values),
        guarantee=guarantee,
        class_guarantees={} if guarantee is None else run.guarantees.by_class,
        diagnostics=diagnostics,
        trace=[Step(**step._asdict()) for step in run.trace],
    )
    return row
