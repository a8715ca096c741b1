"""Tells what a saved model holds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import SCHEMA_VERSION, Event
from stream_ocsvm.records import Key

from ..pipeline import storage
from ..sinks.output import Output
from ..text.messages import printable, with_flags
from ..text.wording import counted, figure, recap

MOST_LISTED = 20  # keys, features or incidents, in the readable form


def _machine(machine: Any) -> dict[str, Any]:
    """Of one exact one-class SVM. An ensemble answers for its first member."""
    return {
        "kernel": machine.kernel,
        "points": len(machine.weights_),
        "support_vectors": len(machine.support_vectors_),
        "gamma": machine.gamma_,
        "threshold": machine.threshold_ if math.isfinite(machine.threshold_) else None,
    }


def _model(monitor: Monitor, key: Key, view: str) -> dict[str, Any]:
    model = monitor.estimator(key, view)
    facts: dict[str, Any] = {"key": key, "view": view, "warm": model.is_warm_, "records": model.n_records_}
    if not model.is_warm_:
        return facts
    means = np.average(model.points_, axis=0, weights=model.weights_).tolist()
    facts["features"] = [
        {"feature": name, "mean": mean, "scale": scale if math.isfinite(scale) else None}
        for name, mean, scale in zip(model.feature_names_, means, model.scale_.tolist(), strict=True)
    ]
    if members := getattr(model, "members_", None):
        facts["members"] = {name: _machine(member) for name, member in members.items() if member.is_warm_}
    return facts | _machine(next(iter(members.values())) if members else model)


def _facts(monitor: Monitor, keys: list[Key]) -> Event:
    return {
        "schema_version": SCHEMA_VERSION,
        "type": "model",
        "id": f"{monitor.identity}-{monitor.count}.model",
        "algorithm": monitor.settings.algorithm,
        "fields": monitor.fields,
        "time_field": monitor.time_field,
        "records_watched": monitor.count,
        "keys": len(monitor.keys),
        "evictions": monitor.evictions,
        "files": {name: mark["lines"] for name, mark in monitor.position.get("files", {}).items()},
        "settings": monitor.settings.model_dump(),
        "open_incidents": monitor.open_incidents(),
        "warnings": [warning._asdict() for warning in monitor.warnings()],
        "models": [_model(monitor, key, view) for key in keys for view in monitor.settings.views],
    }


def _machine_words(machine: dict[str, Any]) -> str:
    return (
        f"{counted(machine['points'], 'point')}, {counted(machine['support_vectors'], 'support vector')}, "
        f"gamma {figure(machine['gamma'])}, threshold {figure(machine['threshold'])}"
    )


def _whose(model: dict[str, Any]) -> str:
    return f"view {model['view']}" if model["key"] is None else f"key {model['key']:.200}, view {model['view']}"


def _model_lines(model: dict[str, Any], with_features: bool) -> Iterator[str]:
    start = f"  {_whose(model)}: {counted(model['records'], 'record')}"
    if not model["warm"]:
        yield f"{start}, still warming up"
        return
    yield f"{start} in {_machine_words(model)}"
    for name, member in model.get("members", {}).items():
        yield f"    member {name}: {member['kernel']} kernel, {_machine_words(member)}"
    for feature in model["features"][:MOST_LISTED] if with_features else ():
        yield f"    {feature['feature']}: mean {figure(feature['mean'])}, scale {figure(feature['scale'])}"


def _lines(facts: Event) -> Iterator[str]:
    yield f"Algorithm: {facts['algorithm']}"
    yield f"Fields: {', '.join(facts['fields'])}"
    yield f"Time field: {facts['time_field'] or 'none'}"
    yield f"Records watched: {facts['records_watched']:,}"
    for name, lines in list(facts["files"].items())[-MOST_LISTED:]:
        yield f"Read through line {lines:,} of {name}"
    yield "Settings:"
    for name, value in facts["settings"].items():
        if value not in ((), {}):
            yield f"  {name} = {', '.join(value) if isinstance(value, tuple) else 'none' if value is None else value}"
    has_keys = any(model["key"] is not None for model in facts["models"])
    shown = f" (the {MOST_LISTED} seen last; --style json has all)" if facts["keys"] > MOST_LISTED else ""
    yield f"Models for {counted(facts['keys'], 'key')}{shown}:" if has_keys else "Models:"
    for model in facts["models"]:
        yield from _model_lines(model, with_features=facts["keys"] == 1)
    yield f"Open incidents: {len(facts['open_incidents']):,}"
    yield from (f"  {recap(incident)}" for incident in facts["open_incidents"][:MOST_LISTED])
    if facts["warnings"]:
        yield f"Warnings: {len(facts['warnings']):,}"
        yield from (f"  {_whose(each)}: {with_flags(each['message'])}" for each in facts["warnings"][:MOST_LISTED])


def run(path: Path, style: str) -> None:
    monitor, output = storage.load(path), Output(style)
    if output.is_text:
        output.lines(map(printable, _lines(_facts(monitor, monitor.keys[-MOST_LISTED:]))))
    else:
        output.events([_facts(monitor, monitor.keys)])
