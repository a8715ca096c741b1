"""The monitor's time context as a river transformer."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from river import base

from stream_ocsvm.config.views import aspects_of
from stream_ocsvm.errors import InputError, SettingsError
from stream_ocsvm.records.columns import Columns, Record
from stream_ocsvm.records.times import epoch_seconds

from .context import Context, ContextMaker

_FIRST = np.zeros(1, np.intp)


class TimeContext(base.Transformer):
    """Turns each field into aspects of its recent past, such as its mean or its variability.

    Parameters
    ----------
    aspects
        Any of "value", "mean:N", "spread:N", "deviation:N", "settled:N", "change:N", "lag:N", "daily"
        and "weekly". N is a number of records or, except for lags and changes, a duration such as "5m".
    time
        The field that holds each record's time. Durations, "daily" and "weekly" need it.
    counters
        Fields that count upward. Their rate takes their place.

    Examples
    --------
    >>> context = TimeContext(["value", "change:1"])
    >>> context.learn_one({"load": 3.0})
    >>> context.transform_one({"load": 5.0})
    {'load': 5.0, 'load:change:1': 2.0}
    """

    def __init__(
        self,
        aspects: Sequence[str] = ("value", "mean:32", "spread:32"),
        time: Hashable | None = None,
        counters: Sequence[str] | None = None,
    ) -> None:
        self.aspects, self.time = aspects, time
        self.counters = [counters] if isinstance(counters, str) else list(counters) if counters else None
        try:
            wanted = aspects_of(aspects if isinstance(aspects, str) else "+".join(aspects))
        except ValueError as error:
            raise SettingsError(f"aspects cannot be {aspects!r}: {error}") from None
        if time is None and (timed := [aspect.name for aspect in wanted if aspect.needs_time]):
            raise SettingsError(f"{timed[0]!r} needs each record's time. Name its field with time=.")
        self._maker = ContextMaker(wanted, self.counters or ())
        self._columns = Columns()
        self._context = self._maker.widened(None, 0)
        self._latest: tuple[Record | None, Record, dict[Hashable, float]] = (None, {}, {})

    def _step(self, x: Record) -> tuple[Columns, Context, dict[Hashable, float]]:
        """Return the state after a record, and the record's features. Changes nothing."""
        fields, seconds = dict(x), math.nan
        if self.time is not None:
            if self.time not in fields:
                raise InputError(f"The record has no time field {self.time!r}. Give every record one.")
            seconds = epoch_seconds(fields.pop(self.time))
        columns = self._columns.copy()
        rows = columns.read([fields], learns=True)
        context = self._maker.widened(self._context.resized(), rows.shape[1])
        names = [str(name) for name in columns.order]
        _, [features] = self._maker.apply([context], _FIRST, rows, np.array([seconds]), names)
        named = {
            aspect.feature_name(field): feature
            for field, row in zip(columns.order, features.tolist(), strict=True)
            for aspect, feature in zip(self._maker.aspects, row, strict=True)
            if math.isfinite(feature)
        }
        return columns, context, named

    def learn_one(self, x: Record) -> None:
        """Add a record to the past."""
        self._columns, self._context, features = self._step(x)
        self._latest = x, dict(x), features

    def transform_one(self, x: Record) -> dict[Hashable, float]:
        """Return the aspects that the record would have as the next one. Those not yet known are left out.

        A pipeline learns a record and then transforms it, so the very dict that was learned last is
        not taken for a new record.
        """
        record, contents, features = self._latest
        return dict(features) if x is record and x == contents else self._step(x)[2]

    def __getstate__(self) -> tuple[dict[str, Any], Columns, dict[str, Any]]:
        return self._get_params(), self._columns, self._context.export()

    def __setstate__(self, saved: tuple[dict[str, Any], Columns, dict[str, Any]]) -> None:
        parameters, columns, context = saved
        TimeContext.__init__(self, **parameters)
        self._columns, self._context = columns, Context.restore(context)
        self._maker.check(self._context, len(columns.order))
