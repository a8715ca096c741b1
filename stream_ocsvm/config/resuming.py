"""Works out the settings in force from those that were given and those that came with stored models."""

import logging
from collections.abc import Collection
from typing import Any

from stream_ocsvm.errors import SettingsError, SettingsMismatch

from . import durations
from .presets import PRESETS
from .settings import PACE, PACED_SPANS, STRUCTURAL, MonitorSettings
from .views import SURPRISE

log = logging.getLogger(__name__)

_UNORDERED = ("fields", "counters", "categories")
# A window stands for many records, so far fewer are needed. These outrank a preset, which is made for records.
_FOR_WINDOWS = {"warmup": 30, "close_after": 6}
_FOR_SCRAPES = {"max_keys": 100_000}  # a series that names no host is a key, and such a key is small
_OF_A_MACHINE = ("algorithm", "nu", "kernel", "gamma", "degree", "coef0", "budget", "scale", "half_life", "tol")


def afresh(given: MonitorSettings) -> MonitorSettings:
    """Return the settings for new state."""
    values = _values(given)
    if given.window:
        values |= {name: value for name, value in _FOR_WINDOWS.items() if name not in given.chosen()}
    return MonitorSettings.checked(**values)


def for_telemetry(in_force: MonitorSettings, named: Collection[str]) -> MonitorSettings | None:
    """Return the settings for new state whose records are samples, or nothing if other models were asked for.

    `named` are those that were chosen, even if at their defaults.
    """
    chosen = in_force.model_dump(exclude_defaults=True) | in_force.model_dump(include=set(named))
    if in_force.window or in_force.categories or chosen.get("preset", "metrics") != "metrics":
        return None
    if chosen.get("views", (SURPRISE,)) != (SURPRISE,):
        return None
    if "algorithm" not in named:
        chosen.pop("algorithm", None)
    if in_force.per_series:
        return MonitorSettings.checked(**chosen | {"preset": "metrics"})
    if idle := [name for name in _OF_A_MACHINE if name in named and chosen[name] != PRESETS["metrics"].get(name)]:
        log.warning("Ignoring %s: no SVM judges a host's series. To give each one, use `per_series`.", ", ".join(idle))
    return MonitorSettings.checked(**_FOR_SCRAPES | chosen | {"preset": "metrics"})


def resumed(
    given: MonitorSettings, stored: MonitorSettings, stored_preset: str | None, origin: str, is_seed: bool = False
) -> MonitorSettings:
    """Return the stored settings, overridden by the given ones.

    A seed only lends its models, so the stream may have a key, or a choice of fields, that it had not.
    """
    values = _values(given)
    if given.preset_name() is not None and given.preset_name() == stored_preset and _changes(values, stored):
        values = given.chosen()  # the preset has changed, and its other values are made for its other models
    if stored.window:
        values = {name: value for name, value in values.items() if name in given.chosen() or name not in _FOR_WINDOWS}
    if stored.fields and (still_watched := _without(stored.fields, values.get("ignore", ()))):
        stored = stored.model_copy(update={"fields": still_watched})
    for name in _changes(values, stored):
        if not (is_seed and (name == "fields" or (name == "key" and stored.key is None))):
            raise SettingsMismatch(
                f"{origin} was learned with {name}={getattr(stored, name)!r}, which cannot change to "
                f"{values[name]!r}. Go back to that value, or start from new state."
            )
    try:
        return MonitorSettings.checked(**stored.model_dump() | values)
    except SettingsError as error:
        raise SettingsMismatch(f"{origin} has settings that contradict the new ones: {error}") from None


def tell_what_is_kept(given: MonitorSettings, in_force: MonitorSettings, origin: str, remedy: str) -> None:
    """Say so if stored models are built otherwise than the same settings would build new ones."""
    if in_force.preset and not given.preset_name():
        given = given.overridden(preset=in_force.preset)
    from_preset = given.given().keys() - given.chosen().keys()
    new = afresh(given)
    kept = [name for name in _changes(dict(new), in_force) if name == "algorithm" or name in from_preset]
    if kept:
        before, now = (", ".join(_spelt(name, settings) for name in kept) for settings in (in_force, new))
        log.warning(
            "%s keeps %s, as it was learned. New models get %s. To move to those, %s.", origin, before, now, remedy
        )


def _values(given: MonitorSettings) -> dict[str, Any]:
    """A preset must not come to need times because its views were replaced, so its spans then count records."""
    values, chosen = given.given(), given.chosen()
    if "views" in chosen and SURPRISE not in given.views and not given.window:
        for name in PACED_SPANS:
            if name not in chosen and isinstance(values.get(name), str):
                values[name] = max(round(durations.seconds(values[name]) / PACE), 1)
    return values


def _changes(values: dict[str, Any], stored: MonitorSettings) -> list[str]:
    """Name the values that would change what stored models are built on."""

    def differs(name: str) -> bool:
        before, now = getattr(stored, name), values[name]
        return bool(set(before) != set(now) if name in _UNORDERED else before != now)

    return [name for name in STRUCTURAL if name in values and differs(name)]


def _without(names: tuple[str, ...], unwanted: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in unwanted)


def _spelt(name: str, settings: MonitorSettings) -> str:
    value = getattr(settings, name)
    return f"{name}={','.join(value) if isinstance(value, tuple) else value!r}"
