"""The ad track: each policy on each input, against that input's optimum."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from matchmark._util.arrays import compute_digest
from matchmark._util.progress import print_notice, show_progress
from matchmark._util.text import format_count
from matchmark.ads.contracts.instance import AdaptiveInstance, AdInstance
from matchmark.ads.contracts.policy import takes_forecast
from matchmark.ads.data.config import DEFAULT_CTR, KNOWN_FORECAST, AdConfig
from matchmark.ads.data.market import Workload
from matchmark.ads.data.money import MICROS
from matchmark.ads.data.rules import AuctionRules
from matchmark.ads.evaluation import measure
from matchmark.ads.evaluation.input_classes import classify_market
from matchmark.ads.evaluation.measure import Optima, PolicyRun, TrialConfig
from matchmark.ads.experiment.forecast_noise import ForecastRun, add_noise_charts
from matchmark.ads.experiment.rows import METRICS, build_row
from matchmark.errors import InputError, MatchmarkError, SpecError, translate_plugin_errors
from matchmark.execution.session import Session
from matchmark.execution.tasks.task import SharedData, Task
from matchmark.plugin.component import get_baseline_role, get_summary_line
from matchmark.plugin.configure import Configured
from matchmark.plugin.specs import get_spec
from matchmark.results.measurements import Facts
from matchmark.results.schema import Diagnostic, Input, Protocol, Section

_DEFAULT_TRIALS, _MIN_TRIALS = 100, 5
_MAX_TOTAL_OFFERS = 2 * 10**7


class _Input(NamedTuple):
    name: str
    workload: Workload
    instance: AdInstance | None = None
    """None for the user's files."""


class _ProtocolPlan(NamedTuple):
    """One input under one click-rate setting, with its tasks."""

    protocol: Protocol
    workload: Workload
    optimum: Task[Optima] | None
    runs: list[tuple[Configured, Task[PolicyRun | None]]]


Files = Iterable[tuple[str, Workload]] | None


def run_policies(config: AdConfig, files: Files, session: Session) -> Section:
    policies = session.registry.select_components("policy", config.policy, config.suite)
    from_file = config.forecast is not None and not config.forecast_is_known
    if from_file and (config.instance or files is None):
        raise InputError("--forecast FILE does not apply to a named instance: use --forecast known")
    if config.degrade:
        if all(policy.component.needs_forecast in (False, "logs") for policy in policies):
            raise SpecError("--degrade does not apply: no selected policy reads a keyword forecast")
        if all(get_baseline_role(type(policy.component)) != "forecasts" for policy in policies):
            classes = session.registry.get_classes("policy")
            names = [name for name, cls in classes.items() if get_baseline_role(cls) == "forecasts"]
            policies += [session.registry.configure("policy", name) for name in names]
    learners = session.registry.select_components("ctr", config.ctr or [DEFAULT_CTR])
    with show_progress("Reading the markets", None):
        inputs = [_apply_reserve(entry, config) for entry in _load_inputs(config, files, session)]
    for policy in policies if config.policy else ():
        reasons = [_get_incompatibility(policy, entry.workload, config) for entry in inputs]
        if reasons and all(reasons):
            raise SpecError(f"{policy.spec} {reasons[0]}")
    plans = [plan for entry in inputs for plan in _plan_tasks(entry, policies, learners, config)]

    optima = dict.fromkeys(plan.optimum for plan in plans if plan.optimum)
    tasks: list[Task[Any]] = [*optima, *(task for plan in plans for _, task in plan.runs)]
    outcomes = dict(zip(tasks, session.execute(tasks, "Policies"), strict=True))

    forecast_runs = []
    descriptions = [_describe_input(entry, config) for entry in inputs]
    section = Section(inputs=descriptions, protocols=[plan.protocol for plan in plans])
    for protocol, workload, optimum, runs in plans:
        skipped_specs = []
        for policy, task in runs:
            simulated = outcomes[task]
            if simulated.status == "ok" and not simulated.value:
                skipped_specs.append(policy.spec)
                continue
            solved = outcomes[optimum] if optimum else None
            row = build_row(policy, protocol, workload, simulated, solved)
            section.rows.append(row)
            uses_forecast = takes_forecast(policy.component, workload.market)
            if uses_forecast and optimum and "ratio" in row.metrics:
                forecast_runs.append(ForecastRun(row, task, workload))
        if skipped_specs:
            parameters = {"input": protocol.input, "policies": skipped_specs}
            diagnostic = Diagnostic(code="adaptive-input", severity="minor", parameters=parameters)
            protocol.diagnostics.append(diagnostic)
    if config.degrade:
        add_noise_charts(forecast_runs, config.degrade, config.seed, session)
    learning = any(not learner.component.uses_true_rates for learner in learners)
    section.metrics = {name: METRICS[name] for name in METRICS if learning or "loss" not in name}
    return section


def _load_inputs(config: AdConfig, files: Files, session: Session) -> Iterator[_Input]:
    if config.free_disposal and not config.instance and files is None:
        raise InputError("--free-disposal needs --impressions, or --instance impressions")
    instances = []
    if config.instance or files is None:
        instances = session.registry.select_components("instance", config.instance, config.suite)
    for instance in instances:
        component = instance.component
        try:
            with translate_plugin_errors(f"the instance {instance.spec} failed"):
                workload = component.build()
            if not isinstance(workload, Workload):
                actual = type(workload).__name__
                raise SpecError(f"{instance.spec}: build returned {actual}; expected a Workload")
            yield _Input(instance.key, _apply_config(instance.key, workload, config), component)
        except MatchmarkError as error:
            if config.instance:
                raise
            print_notice(f"skipped: {error}")
    for name, workload in files or ():
        yield _Input(name, _apply_config(name, workload, config))


def _apply_config(name: str, workload: Workload, config: AdConfig) -> Workload:
    market = workload.market
    if market.is_impression_log and (rejected := config.keyword_options):
        raise InputError(f"{rejected[0]} does not apply to an impression log, such as {name}")
    if not config.free_disposal:
        return workload
    if not market.unit_costs:
        raise InputError(f"--free-disposal is for impression logs without costs, not for {name}")
    return replace(workload, market=replace(market, free_disposal=True))


def _get_incompatibility(policy: Configured, workload: Workload, config: AdConfig) -> str | None:
    market, component = workload.market, policy.component
    visible = replace(market.without_bids(), forecast=None) if market.is_impression_log else market
    with translate_plugin_errors(f"the policy {policy.spec} failed"):
        reason: str | None = component.unsuited(visible)
    if component.needs_forecast is True and not (market.forecast or config.forecast_is_known):
        return reason or "needs a forecast: give --forecast FILE, or known"
    return reason


def _apply_reserve(entry: _Input, config: AdConfig) -> _Input:
    workload = entry.workload
    mask = workload.market.bid_micros >= round(config.reserve * MICROS)
    if mask.all():
        return entry
    note = f"The reserve drops {(~mask).sum():,} of {format_count(len(mask), 'bid')}."
    return entry._replace(workload=replace(workload.with_bids(mask), notes=(*workload.notes, note)))


def _plan_tasks(
    entry: _Input, policies: list[Configured], learners: list[Configured], config: AdConfig
) -> Iterator[_ProtocolPlan]:
    name, workload, instance = entry
    adversary = instance if isinstance(instance, AdaptiveInstance) else None
    max_trials = _MAX_TOTAL_OFFERS // max(workload.n_offers, len(workload.queries))
    trials = config.trials or min(_DEFAULT_TRIALS, max(_MIN_TRIALS, max_trials))
    order = "given" if adversary else config.order
    slots, reserve = len(config.positions) or config.slots, round(config.reserve * MICROS)
    rules = AuctionRules(slots, config.budget_rule, config.positions, config.pricing, reserve)
    setup = TrialConfig(rules, order, trials, config.seed)
    names = repr((workload.market.advertisers, workload.market.keywords))
    data = SharedData(compute_digest(*workload.compute_hashes().values(), names), lambda: workload)
    if config.degrade and workload.market.is_impression_log:
        raise InputError(f"--degrade does not apply to {name}: an impression log has no counts")
    if config.forecast_is_known:
        workload = workload.with_forecast()
    forecast_data, forecast_settings = data, {}
    if forecast := workload.market.forecast:  # it is in the cache key only of tasks that read it
        digest = forecast.compute_digest()
        forecast_data = SharedData(compute_digest(data.digest, digest), lambda: workload)
        known = config.forecast_is_known
        forecast_settings = {"forecast": KNOWN_FORECAST if known else digest[:12]}
    solve = measure.measure_optimum
    optimum = {drawn: Task(name, data, solve, setup, drawn) for drawn in (False, True)}
    if adversary and any(not learner.component.uses_true_rates for learner in learners):
        if config.instance:
            raise SpecError(f"the instance {name} is adaptive, so it requires --ctr {DEFAULT_CTR}")
        learners = [learner for learner in learners if learner.component.uses_true_rates]
    reasons = {policy.spec: _get_incompatibility(policy, workload, config) for policy in policies}
    policies = [policy for policy in policies if not reasons[policy.spec]]
    for learner in learners:
        protocol = Protocol(
            track="ads",
            input=name,
            split=f"order={order},ctr={learner.key}",
            order=order,
            learner=str(get_spec(learner.component)),
            settings={"slots": slots, "budget-rule": config.budget_rule} | config.auction,
            facts=Facts(trials=trials, unbid_queries=workload.n_unbid_queries),
        )
        protocol.settings |= forecast_settings
        if config.free_disposal:
            protocol.settings["free-disposal"] = True
        for spec in filter(reasons.get, reasons) if config.policy else ():
            details = {"input": name, "policy": spec, "reason": reasons[spec]}
            protocol.diagnostics.append(Diagnostic(code="incompatible-policy", parameters=details))
        runs = []
        for policy in policies:
            task_data = forecast_data if takes_forecast(policy.component, workload.market) else data
            arguments = policy.component, learner.component, setup, adversary, config.trace
            runs.append((policy, Task(policy.spec, task_data, measure.measure_policy, *arguments)))
        optimum_task = None if adversary else optimum[not learner.component.uses_true_rates]
        yield _ProtocolPlan(protocol, workload, optimum_task, runs)


def _describe_input(entry: _Input, config: AdConfig) -> Input:
    name, workload, instance = entry
    notes = list(workload.notes)
    if workload.n_unbid_queries:
        queries = format_count(len(workload.queries), "query")
        bid = "bid at or above the reserve" if config.reserve else "bid"
        notes.append(f"No {bid} on {workload.n_unbid_queries:,} of {queries}.")
    return Input(
        name=name,
        track="ads",
        spec=str(get_spec(instance)) if instance else None,
        about=get_summary_line(type(instance)) or None if instance else None,
        classes=classify_market(workload.market),
        realistic=instance.realistic if instance else True,
        hashes=workload.compute_hashes(),
        notes=notes,
        advertisers=workload.market.n_advertisers,
        keywords=workload.market.n_keywords,
        queries=len(workload.queries),
    )
