"""Other values of alert_rate. Each needs a replay of its own, because what alerts decides what is learned."""

from dataclasses import dataclass

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.monitoring.monitor import Outcome

Rate = float | str | None

FACTORS = (10, 3, 0.3, 0.1)


def other_rates(rate: Rate) -> list[Rate]:
    if rate is None:
        return [0.01, 0.001, 0.0001]
    if isinstance(rate, str):
        count, _, period = rate.partition("/")
        return [f"{float(count) * factor:.9f}".rstrip("0").rstrip(".") + f"/{period}" for factor in FACTORS]
    return [float(f"{rate * factor:.6g}") for factor in FACTORS if rate * factor < 0.5]


@dataclass
class Trial:
    """What one value of alert_rate gave."""

    alert_rate: Rate
    alerts: int = 0
    incidents: int = 0
    true_alerts: int = 0

    @property
    def magnitude(self) -> float:
        """Orders the trials of one backtest, whose rates share their unit."""
        return float("inf") if self.alert_rate is None else float(str(self.alert_rate).partition("/")[0])

    def count(self, outcome: Outcome, labels: Array | None) -> None:
        self.alerts += outcome.alerts
        self.incidents += sum(event["type"] == "incident_opened" for event in outcome.events)
        if labels is not None:
            self.true_alerts += int(labels[outcome.table.used][outcome.decision < 0].sum())
