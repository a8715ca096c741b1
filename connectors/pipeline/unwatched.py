"""Closes the incidents of what a restart has stopped watching. No record will come to close them."""

from collections.abc import Sequence

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import Event
from stream_ocsvm.records import any_covers

from ..formats.settings import InputSettings
from ..formats.telemetry.selection import Selection
from ..text.labels import metric_of

_STORED = "watched"  # in `Monitor.position`


def drop_unwatched(monitor: Monitor, settings: InputSettings, targets: Sequence[str] | None = None) -> list[Event]:
    """Return the lines of the incidents that close. The models stay, since the new settings may be a mistake.

    `targets` are those that are polled, if any are.
    """
    incidents = monitor.open_incidents()
    down = {line["key"] for line in incidents if line["cause"] == "target_down"}
    # An address that has since been corrected would stay down for ever.
    lines = [
        line for target in sorted(down - set(down if targets is None else targets)) for line in monitor.drop(target)
    ]
    watched = [list(settings.series), list(settings.query), list(monitor.settings.ignore)]
    if watched != monitor.position.get(_STORED):
        monitor.position[_STORED] = watched
        for key in _unwatched_keys(monitor, settings, [line for line in incidents if line["key"] not in down]):
            lines += monitor.drop(key, keeps_models=True)
    return lines


def _unwatched_keys(monitor: Monitor, settings: InputSettings, incidents: list[Event]) -> list[str | None]:
    """Those that are such a series, and those whose every incident is about nothing else."""
    selection, ignore = Selection(settings.series), monitor.settings.ignore

    def is_watched(metric: str) -> bool:
        names = {metric, metric.rpartition(".")[0] or metric}  # it may end in one of its fields
        return (
            not any_covers(ignore, metric)
            and any(selection.wants(name, f"{name}_count", f"{name}_sum") for name in names)
            and (not settings.query or metric.startswith(tuple(settings.query)))
        )

    def is_still_of_note(incident: Event) -> bool:
        return any(
            is_watched(reason["metric"]) if "metric" in reason else not any_covers(ignore, reason["feature"])
            for reason in incident["because"]
        )

    of_note = {line["key"] for line in incidents if not line["because"] or is_still_of_note(line)}
    keys = [line["key"] for line in incidents if line["key"] not in of_note]
    if not monitor.settings.key:
        names = ((key, metric_of("value", monitor.expectations(key).labels)) for key in monitor.keys if key)
        keys += [key for key, name in names if key.lstrip('"').startswith(name) and not is_watched(name)]
    return list(dict.fromkeys(keys))
