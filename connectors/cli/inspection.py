"""Tells what a saved model holds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from stream_ocsvm import InputError, Monitor
from stream_ocsvm.monitoring import SCHEMA_VERSION, Event, figure, reasons
from stream_ocsvm.records import Key, Series

from ..pipeline import storage
from ..sinks.output import Output
from ..text.messages import printable, with_flags
from ..text.wording import counted, recap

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


def _models(monitor: Monitor, key: Key) -> Iterator[dict[str, Any]]:
    for view in monitor.settings.views:
        with suppress(InputError):  # not every view is judged by an estimator
            yield _model(monitor.estimator(key, view), key, view)


def _model(model: Any, key: Key, view: str) -> dict[str, Any]:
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


def _latest(monitor: Monitor, key: Key) -> dict[str, Any]:
    """What a key's fields last were, and what was expected of them."""
    labels, excess, fields = monitor.expectations(key)
    known = [{name: None if own != own else own for name, own in field._asdict().items()} for field in fields]
    excess_so_far = excess if math.isfinite(excess) else None
    facts = {"key": key, "labels": labels, "warm": monitor.is_warm(key), "excess": excess_so_far, "fields": known}
    return facts | ({"periods": periods} if (periods := monitor.periods(key)) else {})


def _facts(monitor: Monitor, keys: list[Key], is_choice: bool) -> Event:
    """With `is_choice`, it tells more of these keys and nothing of the others."""
    chosen = set(keys)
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
        "open_incidents": [line for line in monitor.open_incidents() if not is_choice or line["key"] in chosen],
        "warnings": [each._asdict() for each in monitor.warnings() if not is_choice or each.key in chosen],
        "models": [model for key in keys for model in _models(monitor, key)],
        "latest": [_latest(monitor, key) for key in keys],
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


def _field_words(field: dict[str, Any]) -> str:
    name = Series(field["name"], field["labels"]).key if field["labels"] else field["name"]
    if field["expected"] is None:
        return f"{name} is {figure(field['value'])}, and nothing is expected yet"
    metric = "" if field["name"].endswith("_total") else field["name"]  # a rate is not in its counter's unit
    return reasons({"because": [field | {"feature": name, "aspect": "value", "metric": metric}]})[0]


def _latest_lines(latest: dict[str, Any], most_fields: int | None) -> Iterator[str]:
    whose = "the stream" if latest["key"] is None else f"key {latest['key']:.200}"
    state = f"excess {figure(latest['excess'])}" if latest["warm"] else "still warming up"
    periods = latest.get("periods", {})
    yield f"  {whose}: {counted(len(latest['fields']) or len(periods), 'field')}, {state}"
    for name, period in list(periods.items())[:most_fields]:
        yield f"    {name} has a period of {figure(period)} records" if period else f"    {name} has no period"
    yield from (f"    {_field_words(field)}" for field in latest["fields"][:most_fields])


def _lines(facts: Event, is_choice: bool) -> Iterator[str]:
    if not is_choice:
        yield from _overall_lines(facts)
    is_cut = not is_choice and facts["keys"] > MOST_LISTED
    shown = f" (the {MOST_LISTED} seen last; --style json has all)" if is_cut else ""
    whose = (
        ""
        if is_choice or all(each["key"] is None for each in facts["latest"])
        else f" for {counted(facts['keys'], 'key')}{shown}"
    )
    is_alone = len(facts["latest"]) == 1
    if facts["models"]:
        yield f"Models{whose}:"
    for model in facts["models"]:
        yield from _model_lines(model, with_features=is_alone)
    if is_choice or is_alone or not facts["models"]:
        yield f"Latest values{whose}:"
        for latest in facts["latest"]:
            yield from _latest_lines(latest, None if is_choice else MOST_LISTED * is_alone)
    yield f"Open incidents: {len(facts['open_incidents']):,}"
    yield from (f"  {recap(incident)}" for incident in facts["open_incidents"][:MOST_LISTED])
    if facts["warnings"]:
        yield f"Warnings: {len(facts['warnings']):,}"
        yield from (f"  {_whose(each)}: {with_flags(each['message'])}" for each in facts["warnings"][:MOST_LISTED])


def _overall_lines(facts: Event) -> Iterator[str]:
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


def run(path: Path, key: str | None, style: str) -> None:
    monitor, output, is_choice = storage.load(path), Output(style), key is not None
    if is_choice:
        matching = set(monitor.matching(key))
        keys = [each for each in monitor.keys if each in matching]  # and not the targets that are down
    else:
        keys = monitor.keys[-MOST_LISTED:] if output.is_text else monitor.keys
    facts = _facts(monitor, keys, is_choice)
    if output.is_text:
        output.lines(map(printable, _lines(facts, is_choice)))
    else:
        output.events([facts])
