"""The monitor's time context as a river transformer."""

import math
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from river import base

from stream_ocsvm.config.views import SURPRISE, WAVEFORM_VIEWS, aspects_of, checked_period
from stream_ocsvm.errors import InputError, SettingsError
from stream_ocsvm.records import TimeReader
from stream_ocsvm.records.columns import Columns, Record
from stream_ocsvm.snapshots.context_migrations import context_1_to_2, context_2_to_3
from stream_ocsvm.snapshots.migrations import FORMAT_VERSION, require_readable

from .context import Context, ContextMaker, copy_context, export_context, restore_context
from .waveforms import COUNTERS_ARE_NO_WAVEFORMS, Engine, Recording, new_signal, new_view

ADAPT_AFTER = "4h"  # for surprises, as in the metrics preset
_FIRST = np.zeros(1, np.intp)


@dataclass(frozen=True)
class _Memory:
    """It is replaced whole and never changed, so an interrupt cannot leave half a record learned."""

    columns: Columns
    context: Context
    recordings: tuple[Recording, ...] = ()  # by field, if it is seen as a waveform
    record: Record | None = None  # the latest
    contents: Record | None = None  # what it held then
    features: dict[Hashable, float] = field(default_factory=dict)


class TimeContext(base.Transformer):
    """Turns each field into aspects of its recent past, such as its mean or its variability.

    Parameters
    ----------
    aspects
        Any of "surprise", "value", "mean:N", "spread:N", "deviation:N", "settled:N", "change:N", "lag:N",
        "daily" and "weekly". N is a number of records or, except for lags and changes, a duration
        such as "5m". "cycle" is a waveform's last cycle in 32 values, less their mean, and "spectrum"
        is the logarithm of its power at 128 frequencies.
    time
        The field that holds each record's time. Durations, "daily" and "weekly" need it. Without it,
        "surprise" counts records a minute apart.
    counters
        Fields that count upward. Their rate takes their place.
    period
        The length of a cycle, in records or as a duration. By default each field's is found.

    Examples
    --------
    >>> context = TimeContext(["value", "change:1"])
    >>> context.learn_one({"load": 3.0})
    >>> context.transform_one({"load": 5.0})
    {'load': 5.0, 'load:change:1': 2.0}
    """

    __module__ = "stream_ocsvm"  # what a pickle names

    def __init__(
        self,
        aspects: Sequence[str] = ("value", "mean:32", "spread:32"),
        time: Hashable | None = None,
        counters: Sequence[str] | None = None,
        period: float | str | None = None,
    ) -> None:
        self.aspects, self.time, self.period = aspects, time, period
        self.counters = [counters] if isinstance(counters, str) else list(counters) if counters else None
        names = [
            name.strip().lower() for name in (aspects if isinstance(aspects, str) else "+".join(aspects)).split("+")
        ]
        others = [name for name in names if name not in WAVEFORM_VIEWS]
        try:
            wanted = aspects_of("+".join(others)) if others else ()
        except ValueError as error:
            raise SettingsError(f"aspects cannot be {aspects!r}: {error}") from None
        if time is None and (timed := [aspect.name for aspect in wanted if aspect.needs_time]):
            raise SettingsError(f"{timed[0]!r} needs each record's time. Name its field with time=.")
        self._views = {name: new_view(name) for name in WAVEFORM_VIEWS if name in names}
        self._engine, self._period = Engine() if self._views else None, _checked(period, time)
        if self._views and self.counters:
            raise SettingsError(COUNTERS_ARE_NO_WAVEFORMS)
        self._maker = ContextMaker(wanted, self.counters or (), ADAPT_AFTER)
        self._lock = threading.Lock()
        self._memory = _Memory(Columns(), self._maker.widened(None, 0))

    def _step(self, x: Record) -> _Memory:
        """Return the memory as it would be after a record."""
        fields, seconds, offset = dict(x), math.nan, 0.0
        if self.time is not None:
            if self.time not in fields:
                raise InputError(f"The record has no time field {self.time!r}. Give every record one.")
            seconds, offset = TimeReader().read(fields.pop(self.time))
        columns = self._memory.columns.copy()
        rows = columns.read([fields], learns=True)
        context = self._maker.widened(copy_context(self._memory.context), rows.shape[1])
        names = [str(name) for name in columns.order]
        # Without a forecaster the seasons are in UTC, which is how stored transformers have them.
        offsets = np.array([offset]) if any(aspect.kind == SURPRISE for aspect in self._maker.aspects) else None
        [features] = self._maker.apply([context], _FIRST, rows, np.array([seconds]), offsets, names).aspects
        named = {
            aspect.feature_name(name): feature
            for name, row in zip(columns.order, features.tolist(), strict=True)
            for aspect, feature in zip(self._maker.aspects, row, strict=True)
            if math.isfinite(feature)
        }
        recordings = []
        if engine := self._engine:
            known = iter(self._memory.recordings)
            for name, value in zip(columns.order, rows[0].tolist(), strict=True):
                recording = (next(known, None) or Recording(new_signal())).after(value, seconds, self._period, engine)
                recordings.append(recording)
                for kind, view in self._views.items():
                    own = recording.features(kind, view, engine)
                    named.update((f"{name}:{kind}:{place}", feature) for place, feature in enumerate(own))
        return _Memory(columns, context, tuple(recordings), x, dict(x), named)

    def learn_one(self, x: Record) -> None:
        """Add a record to the past."""
        with self._lock:
            self._memory = self._step(x)

    def transform_one(self, x: Record) -> dict[Hashable, float]:
        """Return the aspects that the record would have as the next one. Those not yet known are left out.

        A pipeline learns a record and then transforms it, so the very dict that was learned last is
        not taken for a new record.
        """
        with self._lock:
            memory = self._memory
            return dict((memory if x is memory.record and x == memory.contents else self._step(x)).features)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return a transformer with the same parameters, and with `include_attributes` the same past."""
        clone: Self = super().clone(new_params)
        if include_attributes:
            new, old = ((one._maker.aspects, list(one._views), one.counters, one._period) for one in (clone, self))
            if new != old:
                raise SettingsError(
                    "A trained TimeContext cannot change its aspects, counters or period. Clone it untrained."
                )
            clone._memory = self._memory
        return clone

    def __getstate__(self) -> dict[str, Any]:
        memory = self._memory
        return {
            "format": FORMAT_VERSION,
            "parameters": self._get_params(),
            "names": memory.columns.names,
            "order": memory.columns.order,
            "context": export_context(memory.context),
            "recordings": [recording.export() for recording in memory.recordings],
        }

    def __setstate__(self, saved: Any) -> None:
        saved = _from_unversioned(*saved) if isinstance(saved, tuple) else saved
        require_readable(saved["format"], "This TimeContext")
        TimeContext.__init__(self, **saved["parameters"])
        context = self._maker.widened(restore_context(saved["context"]), 0)
        self._maker.check(context, len(saved["order"]))
        recordings = tuple(map(Recording.restore, saved["recordings"]))
        self._memory = _Memory(Columns(saved["names"], saved["order"]), context, recordings)


def _checked(period: float | str | None, time: Hashable | None) -> float | str | None:
    try:
        checked = None if period is None else checked_period(period)
    except ValueError as error:
        raise SettingsError(f"period cannot be {period!r}: {error}") from None
    if isinstance(checked, str) and time is None:
        raise SettingsError(f"A period of {period!r} needs each record's time. Name its field with time=.")
    return checked


def _from_unversioned(parameters: dict[str, Any], columns: Columns, context: dict[str, Any]) -> dict[str, Any]:
    """Bring a pickle of format 1 or 2, which names no version, to format 3."""
    context = context_2_to_3(context if "past" in context else context_1_to_2(context))
    fields = {"names": columns.names, "order": columns.order}
    return {"format": 3, "parameters": parameters, **fields, "context": context, "recordings": []}
