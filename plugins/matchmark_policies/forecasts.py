"""The base class of the policies that read a keyword forecast."""

import matchmark as mm


class ForecastPolicy(mm.CompiledPolicy):
    """Assumes that the forecast's keywords recur, which is false in an impression log."""

    needs_forecast = True

    def unsuited(self, market: mm.Market) -> str | None:
        return "is for keywords and graphs" if market.is_impression_log else None


def get_forecast(market: mm.Market) -> mm.Forecast:
    assert market.forecast is not None
    return market.forecast
