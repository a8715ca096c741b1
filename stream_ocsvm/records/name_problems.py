"""Finds the fields that the settings, or a starting model, rely on but that no record has had."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_ocsvm.config.parameters import suggestion
from stream_ocsvm.config.views import SURPRISE

from .names import covers, listed
from .schema import CATEGORY, Schema

OF_SERIES = ("fields", "ignore", "counters", "tolerance", "direction")  # these may also name a sample's series


class NameProblem(NamedTuple):
    """A field that the settings rely on but no record has had so far."""

    message: str
    has_suggestion: bool  # a similar name is there, so this is very likely a typo
    setting: str  # the one that names it, or "model" for a field of the starting model


def name_problems(schema: Schema) -> list[NameProblem]:
    return [*_unmet_names(schema), *_absent_features(schema), *_absent_time(schema)]


def _may_mean_something_else(schema: Schema, setting: str, name: str, hint: str) -> bool:
    settings = schema.settings
    if schema.has_samples:
        return setting in OF_SERIES
    if settings.window and setting in ("tolerance", "direction"):  # a window's figure, such as latency.p95
        fields = [*schema.features, *schema.named(CATEGORY)]
        return covers(name, "count") or any(covers(field, name) or covers(name, f"{field}.*") for field in fields)
    return setting == "counters" and bool(settings.key) and len(schema.features) == 1 and not hint  # a key


def _unmet_names(schema: Schema) -> Iterator[NameProblem]:
    settings, seen = schema.settings, [*schema.roles, *sorted(schema.blank_names)]
    is_one_key = settings.key and any(covers(settings.key, name) for name in seen)  # a name may have a comma
    named = [(setting, name) for setting in (*OF_SERIES, "categories") for name in getattr(settings, setting)]
    named += [("key", name) for name in ([settings.key] if is_one_key else settings.key_fields())]
    named += [("time", settings.time)] if settings.time else []
    unclaimed = [name for name in seen if not any(covers(pattern, name) for _, pattern in named)]
    for setting, name in named:
        if not any(covers(name, other) for other in seen):
            hint = suggestion(name, unclaimed)
            if not _may_mean_something_else(schema, setting, name, hint):
                remedy = hint or f" The records have {listed(seen)}."
                yield NameProblem(f"No record has the field {name!r}, named in {setting}.{remedy}", bool(hint), setting)


def _absent_features(schema: Schema) -> Iterator[NameProblem]:
    met = set(schema.roles.values())
    absent = [schema.features[column] for column in schema.live_columns() if column not in met]
    if absent and schema.roles and not schema.has_samples:
        message = f"No record has {listed(absent)}, which the starting model watches. It counts as missing."
        yield NameProblem(message, False, "model")


def _absent_time(schema: Schema) -> Iterator[NameProblem]:
    settings = schema.settings
    if (timed := settings.timed()) and not settings.time and not schema.time_field:
        if settings.can_do_without_time():
            effect = "records count as a minute apart" if SURPRISE in settings.views else f"{timed[0]} is idle"
            message = f"No time field was found, so {effect}. If there is one, name it with `time`."
            yield NameProblem(message, False, "views")
        else:
            yield NameProblem(f"No time field was found, and {timed[0]} needs one. Name it with `time`.", False, "time")
