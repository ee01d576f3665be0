"""The bundled ad policies and click-rate learners."""

import matchmark as mm
lazy from matchmark_policies.budgeted import Balance, Greedy, Msvv
lazy from matchmark_policies.disposal import ExpAverage
lazy from matchmark_policies.dual_prices import DualPrices
lazy from matchmark_policies.forecast_matching import Cavity, PredictedDegree, Share, Swor
lazy from matchmark_policies.learners import Empirical, EpsilonGreedy, Known, Thompson, Ucb
lazy from matchmark_policies.matching import MinDegree, Random, Ranking
lazy from matchmark_policies.pacing import Throttle
lazy from matchmark_policies.plans import Plan
lazy from matchmark_policies.prices import MirrorDescent, PrimalDual
lazy from matchmark_policies.resolve import Resolve


@mm.hookimpl
def matchmark_ad_policies() -> list[type[mm.AdPolicy]]:
    """The imports are lazy, so a command that needs no policy does not load them."""
    budgeted = [Greedy, Balance, Msvv, PrimalDual, MirrorDescent, Throttle]
    forecasting = [PredictedDegree, Swor, Share, Cavity, Plan, Resolve, DualPrices]
    return [*budgeted, Ranking, MinDegree, Random, ExpAverage, *forecasting]


@mm.hookimpl
def matchmark_ctr_learners() -> list[type[mm.CtrLearner]]:
    return [Known, Empirical, EpsilonGreedy, Ucb, Thompson]
