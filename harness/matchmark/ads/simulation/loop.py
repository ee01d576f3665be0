"""The one simulation loop. It runs compiled if the policy and learner can, and else as Python."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from matchmark._util.arrays import Floats, Indexes, Integers
from matchmark._util.jit.kernel import kernel
from matchmark.ads.contracts.policy import NAN_SCORE_MESSAGE, Offer, Outcome
from matchmark.ads.data.costs import compute_charge
from matchmark.ads.data.money import MICROS
from matchmark.ads.simulation.pacing import sample_budgets
from matchmark.errors import ModelError

_INDEX_MASK = 2**31 - 1  # masking an index elides numba's negative-index check


@kernel
def chance(seed: int, first: int, second: int) -> float:
    """Return a pseudorandom float in [0, 1): a hash of `seed`, `first` and `second`."""
    bits = np.uint64(seed)
    for key in (first, second):  # a SplitMix64 step for each
        bits += (np.uint64(key) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel
def _replace_min(heap: Integers, value: int) -> int:
    """Replace the minimum of `heap` with `value`, if that is greater. Return the increase."""
    gain, index = value - heap[0], 0
    if gain <= 0:
        return 0
    while 2 * index + 1 < len(heap):
        child = 2 * index + 1
        child += int(child + 1 < len(heap) and heap[child + 1] < heap[child])
        if heap[child] >= value:
            break
        heap[index], index = heap[child], child
    heap[index] = value
    return int(gain)


@kernel
def serve_queries(
    queries: Indexes,
    first: int,
    market: tuple[Integers, Indexes, Integers, Floats, Floats, Integers],
    accounts: tuple[Integers, Integers, Floats, Floats, Floats, Integers],
    scratch: tuple[Integers, Floats, Floats, Floats, Floats],
    rules: tuple[int, bool, int, int, bool],
    auction: tuple[Floats, bool, int] | None,
    pacing: tuple[int, Floats, Integers],
    log: tuple[Integers, Integers, Integers, Integers] | None,
    state: Any,
    score: Callable[[Offer, Any], float],
    observe: Callable[[Outcome, Any], None],
    rescore: Callable[[Floats], None] | None,
    estimate: Callable[[Floats, Floats, Any, Any], Floats] | None,
    settings: Any,
    rng: Any,
) -> None:
    # Compiled, int() and float() are free; interpreted, they give the policy built-in types.
    starts, bidders, bid_micros, rates, budgets, required = market
    remaining, period_revenues, shows, clicks, last_scores, last_winners = accounts
    offered, ctrs, scores, offer_shows, offer_clicks = scratch
    slots, cap, click_seed, period, scores_only_fall = rules

    if auction is not None:
        multipliers, second_price, reserve = auction
    if log is not None:
        costs, heaps, heap_starts, period_costs = log

    def can_pay(pair: Any) -> bool:
        return remaining[bidders[pair] & _INDEX_MASK] >= required[pair]

    def get_bid(pair: Any) -> int:
        return int(min(bid_micros[pair], remaining[bidders[pair]]) if cap else bid_micros[pair])

    def make_offer(pair: int, ctr: float, keyword: int, query: int) -> Offer:
        bidder = int(bidders[pair]) & _INDEX_MASK
        balance = float(remaining[bidder] / MICROS)
        bid = min(float(bid_micros[pair] / MICROS), balance if cap else math.inf)
        cost = displaced = 0.0
        if log is not None:
            cost = float(costs[pair] / MICROS)
            displaced = float(heaps[heap_starts[bidder]] / MICROS) if len(heaps) else 0.0
        budget = float(budgets[bidder])
        return Offer(bidder, bid, ctr, balance, budget, keyword, query, pair, cost, displaced)

    next_sample = sample_budgets(first, remaining, budgets, pacing)
    for position in range(len(queries)):
        query, keyword = first + position, int(np.int64(queries[position]))
        if query == next_sample:
            next_sample = sample_budgets(query, remaining, budgets, pacing)
        # Where scores only fall, an offer whose last score is below the last winner's current
        # score cannot win, and need not be scored again.
        threshold, leader = -math.inf, int(last_winners[keyword])
        if scores_only_fall and leader >= 0 and can_pay(leader):
            threshold = score(make_offer(leader, float(rates[leader]), keyword, query), state)
            last_scores[leader] = threshold
        n_candidates = n = 0
        for index in range(np.uint64(starts[keyword]), np.uint64(starts[keyword + 1])):
            offered[n_candidates & _INDEX_MASK] = index
            n_candidates += int(not last_scores[index] < threshold)
        for i in range(n_candidates):
            pair = int(offered[i]) & _INDEX_MASK
            offered[n & _INDEX_MASK], ctrs[n & _INDEX_MASK] = pair, rates[pair]
            last_scores[pair] = -math.inf  # permanent if its advertiser can no longer pay
            n += int(can_pay(pair))
        if n == 0:
            continue

        if click_seed >= 0:  # shuffle, so that the bid order does not break ties in estimates
            for i in range(1, n):
                j = int(chance(click_seed + 1, query, i) * (i + 1))
                offered[i], offered[j], ctrs[i], ctrs[j] = offered[j], offered[i], ctrs[j], ctrs[i]
        if estimate is not None:
            for i in range(n):
                offer_clicks[i] = clicks[offered[i]]  # may exceed position-weighted impressions
                offer_shows[i] = max(shows[offered[i]], offer_clicks[i])
            estimates = estimate(offer_shows[:n], offer_clicks[:n], settings, rng)
            if len(estimates) != n:
                raise ModelError("estimate must return exactly one click rate for each offer")
            for i in range(n):
                if not 0.0 <= estimates[i] <= 1.0:
                    raise ModelError("estimate returned a click rate outside 0..1")
                ctrs[i] = estimates[i]

        best, top = 0, -math.inf
        for i in range(n):
            pair = int(offered[i]) & _INDEX_MASK
            value = score(make_offer(pair, float(ctrs[i]), keyword, query), state)
            if value != value:
                raise ModelError(NAN_SCORE_MESSAGE)
            scores[i] = last_scores[pair] = value
            best, top = (i if value > top else best), max(top, value)
        if rescore is not None:
            rescore(scores[:n])

        for slot in range(min(slots, n)):
            if slot > 0 or rescore is not None:
                best, top = 0, -math.inf
                for i in range(n):
                    best, top = (i if scores[i] > top else best), max(top, scores[i])
            if top == -math.inf:
                break
            scores[best] = -math.inf
            pair = last_winners[keyword] = int(offered[best])
            winner = int(np.int64(bidders[pair]))
            multiplier = 1.0 if auction is None else multipliers[slot]
            price, clicked = get_bid(pair), float(rates[pair] * multiplier)
            if click_seed >= 0:  # common random numbers: every policy gets the same clicks
                clicked = 1.0 if chance(click_seed, query, winner) < clicked else 0.0
                shows[pair] += multiplier
                clicks[pair] += clicked
            charge = compute_charge(price, clicked)
            if auction is not None and second_price:
                winner_ctr, runner_up = ctrs[best], 0.0
                ctrs[best] = 0.0  # it does not compete for the lower slots
                for i in range(n):
                    runner_up = max(runner_up, get_bid(offered[i]) * ctrs[i])
                if runner_up < price * winner_ctr:
                    gsp_price = max(reserve, runner_up / winner_ctr)
                    charge = min(charge, int(gsp_price * clicked + 0.5))
            revenue, amount = charge, 0.0
            if log is not None:
                charge, revenue = int(costs[pair]), bid_micros[pair]
                amount = float(revenue / MICROS)
                period_costs[query // period] += min(charge, remaining[winner])
                if len(heaps):
                    heap = heaps[heap_starts[winner] : heap_starts[winner + 1]]
                    revenue = _replace_min(heap, revenue)
            remaining[winner] -= min(charge, remaining[winner])
            period_revenues[query // period] += revenue
            balance = float(remaining[winner] / MICROS)
            paid, budget = charge / MICROS, float(budgets[winner])
            outcome = Outcome(winner, clicked, paid, balance, budget, keyword, query, pair, amount)
            observe(outcome, state)
    sample_budgets(first + len(queries), remaining, budgets, pacing)


_INT, _FLOAT = types.int64, types.float64
_STATE = _FLOAT[:, ::1]
_OFFER, _OUTCOME = (
    types.NamedTuple([numba.typeof(kind()) for kind in cls.__annotations__.values()], cls)
    for cls in (Offer, Outcome)
)
_SCORE, _OBSERVE = _FLOAT(_OFFER, _STATE), types.none(_OUTCOME, _STATE)
_ESTIMATE = _FLOAT[::1](_FLOAT[::1], _FLOAT[::1], _FLOAT[::1], types.npy_rng)


@cache
def compile_loop(learning: bool, is_log: bool, is_auction: bool) -> Callable[..., None]:
    """Plugin kernels are passed as typed functions, so one cached loop serves all of them."""
    dtypes = [types.int32, _INT, types.int32, _INT, _FLOAT, _FLOAT, _INT]
    queries, *market = (types.Array(kind, 1, "C", readonly=True) for kind in dtypes)
    integers, floats = _INT[::1], _FLOAT[::1]
    learner = (types.FunctionType(_ESTIMATE), floats, types.npy_rng)
    signature = (
        queries,
        _INT,
        types.Tuple(market),
        types.Tuple([integers, integers, floats, floats, floats, integers]),
        types.Tuple([integers, floats, floats, floats, floats]),
        types.Tuple([_INT, types.boolean, _INT, _INT, types.boolean]),
        types.Tuple([floats, types.boolean, _INT]) if is_auction else types.none,
        types.Tuple([_INT, floats, integers]),
        types.Tuple([market[0], integers, integers, integers]) if is_log else types.none,
    )
    policy = _STATE, types.FunctionType(_SCORE), types.FunctionType(_OBSERVE), types.none
    callbacks = *policy, *(learner if learning else [types.none] * 3)
    return serve_queries.compile(signature + callbacks)  # type: ignore[attr-defined]


@cache
def _compile_kernel(function: Any, signature: Any) -> Any:
    """Compile a plugin's kernel for exactly the `signature` that the loop calls."""
    try:
        function.compile(signature)
    except NumbaError as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise ModelError(f"{function.py_func.__qualname__} does not compile: {cause}") from error
    return function


def compile_callbacks(policy: Any, learner: Any, rng: Any) -> tuple[Any, ...]:
    state = policy.state
    if not (state.ndim == 2 and state.dtype == np.float64 and state.flags.c_contiguous):
        actual = f"{state.ndim}-D {state.dtype}"
        raise ModelError(f"policy.state is {actual}; expected a C-contiguous 2-D float64 array")
    score = _compile_kernel(policy.score_offer, _SCORE)
    update = _compile_kernel(policy.update, _OBSERVE)
    if learner is None:
        return state, score, update, None, None, None, None
    estimate = _compile_kernel(learner.estimate_rates, _ESTIMATE)
    return state, score, update, None, estimate, learner.settings, rng
