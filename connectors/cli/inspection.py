"""Tells what a saved model holds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring.incidents import SCHEMA_VERSION, Event
from stream_ocsvm.records.batches import Key

from ..pipeline import storage
from ..sinks.output import Output
from ..text.messages import printable
from ..text.wording import counted, figure, recap

MOST_LISTED = 20  # keys, features or incidents, in the readable form


def _model(monitor: Monitor, key: Key, view: str) -> dict[str, Any]:
    model = monitor.estimator(key, view)
    facts = {"key": key, "view": view, "warm": model.is_warm_, "records": model.n_records_}
    if not model.is_warm_:
        return facts
    means = np.average(model.points_, axis=0, weights=model.weights_).tolist()
    return facts | {
        "points": len(model.weights_),
        "support_vectors": len(model.support_vectors_),
        "gamma": model.gamma_,
        "threshold": model.threshold_ if math.isfinite(model.threshold_) else None,
        "features": [
            {"feature": name, "mean": mean, "scale": scale if math.isfinite(scale) else None}
            for name, mean, scale in zip(model.feature_names_, means, model.scale_.tolist(), strict=True)
        ],
    }


def _facts(monitor: Monitor, keys: list[Key]) -> Event:
    return {
        "schema_version": SCHEMA_VERSION,
        "type": "model",
        "id": f"{monitor.identity}-{monitor.count}.model",
        "fields": monitor.fields,
        "time_field": monitor.time_field,
        "records_watched": monitor.count,
        "keys": len(monitor.keys),
        "evictions": monitor.evictions,
        "files": {name: mark["lines"] for name, mark in monitor.position.get("files", {}).items()},
        "settings": monitor.settings.model_dump(),
        "open_incidents": monitor.open_incidents(),
        "models": [_model(monitor, key, view) for key in keys for view in monitor.settings.views],
    }


def _model_lines(model: dict[str, Any], with_features: bool) -> Iterator[str]:
    name = f"view {model['view']}" if model["key"] is None else f"key {model['key']:.80}, view {model['view']}"
    if not model["warm"]:
        yield f"  {name}: {counted(model['records'], 'record')}, still warming up"
        return
    yield (
        f"  {name}: {counted(model['records'], 'record')} in {counted(model['points'], 'point')}, "
        f"{counted(model['support_vectors'], 'support vector')}, "
        f"gamma {figure(model['gamma'])}, threshold {figure(model['threshold'])}"
    )
    for feature in model["features"][:MOST_LISTED] if with_features else ():
        yield f"    {feature['feature']}: mean {figure(feature['mean'])}, scale {figure(feature['scale'])}"


def _lines(facts: Event) -> Iterator[str]:
    yield f"Fields: {', '.join(facts['fields'])}"
    yield f"Time field: {facts['time_field'] or 'none'}"
    yield f"Records watched: {facts['records_watched']:,}"
    for name, lines in list(facts["files"].items())[-MOST_LISTED:]:
        yield f"Read through line {lines:,} of {name}"
    yield "Settings:"
    for name, value in facts["settings"].items():
        if value not in ((), {}):
            yield f"  {name} = {', '.join(value) if isinstance(value, tuple) else 'none' if value is None else value}"
    shown = f" (the {MOST_LISTED} seen last; --style json has all)" if facts["keys"] > MOST_LISTED else ""
    yield f"Models for {counted(facts['keys'], 'key')}{shown}:" if facts["settings"]["key"] else "Models:"
    for model in facts["models"]:
        yield from _model_lines(model, with_features=facts["keys"] == 1)
    yield f"Open incidents: {len(facts['open_incidents']):,}"
    yield from (f"  {recap(incident)}" for incident in facts["open_incidents"][:MOST_LISTED])


def run(path: Path, style: str) -> None:
    monitor, output = storage.load(path), Output(style)
    if output.is_text:
        output.lines(map(printable, _lines(_facts(monitor, monitor.keys[-MOST_LISTED:]))))
    else:
        output.events([_facts(monitor, monitor.keys)])
