"""Makes samples into plain records and keys, choosing among series by their names."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from stream_ocsvm.config.parameters import suggestion
from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.errors import InputError

from .advice import OF_SERIES
from .names import MAX_NAMES, any_covers, covers, flatten
from .numbers import as_number
from .samples import HISTOGRAM, Sample
from .schema import TIME_NAMES
from .table import Key

log = logging.getLogger(__name__)

ROUNDS = 3  # of all the series so far, by when every other has most likely come too


class Opened(NamedTuple):
    records: Sequence[Any]
    keys: Sequence[Key] | None
    skipped: list[int]  # the records that the settings leave out whole


class NameCheck:
    """Warns, once, of the names in the settings that no series or field has."""

    def __init__(self, settings: MonitorSettings) -> None:
        self._settings = settings
        self.is_due = any(getattr(settings, setting) for setting in OF_SERIES)
        self._names: set[str] = set()
        self._series: set[str] = set()
        self._samples = 0

    def note(self, series: str, names: Iterable[str]) -> None:
        if self.is_due and len(self._names) < 4 * MAX_NAMES:
            self._series.add(series)
            self._names.update(names)

    def see(self, samples: int) -> None:
        self._samples += samples
        if not self.is_due or not self._series or self._samples < ROUNDS * len(self._series):
            return
        for setting in OF_SERIES:
            for pattern in getattr(self._settings, setting):
                if not any(covers(pattern.removeprefix("!"), name) for name in self._names):
                    hint = suggestion(pattern, self._names)
                    log.warning("So far no series or field is called %.80r, named in `%s`.%s", pattern, setting, hint)
        self.is_due, self._names, self._series = False, set(), set()


class Series:
    """A sample's series is its key, unless the settings name one. That may be a field or a label."""

    def __init__(self, settings: MonitorSettings) -> None:
        self._settings = settings
        self._of_labels = (*settings.key_fields(), *settings.categories)
        self._not_watched = (*self._of_labels, *filter(None, [settings.time]), *TIME_NAMES)
        self._names = NameCheck(settings)

    def open(self, records: Sequence[Any], keys: Sequence[Key] | None) -> Opened:
        own_keys = list(keys or [None] * len(records))
        opened = Opened(plain := list(records), own_keys, [])
        for index, record in enumerate(records):
            name = None
            if isinstance(record, Sample):
                name, own_keys[index], plain[index] = record.name, record.key, self._fields_of(record)
            if (self._settings.fields or self._settings.ignore) and isinstance(record, Mapping):
                plain[index] = self._chosen(plain[index], name)
                if not plain[index] and record:
                    opened.skipped.append(index)
        return opened

    def _fields_of(self, sample: Sample) -> dict[str, Any]:
        fields = {HISTOGRAM.get(name, name): sample[name] for name in sample} if sample.is_histogram else dict(sample)
        if isinstance(fields.get("tags"), dict):  # Telegraf's, which are the labels again
            del fields["tags"]
        if self._names.is_due:
            inner = (f"{name}.{part}" for name, value in fields.items() if isinstance(value, dict) for part in value)
            self._names.note(sample.key, (sample.name, *fields, *inner))
            self._names.see(1)
        if self._of_labels:
            return {name: value for name, value in sample.labels.items() if any_covers(self._of_labels, name)} | fields
        return fields

    def _chosen(self, record: Any, series: str | None) -> Any:
        """Return the record with only the chosen fields, or with nothing if it has no number left."""
        if series is not None and any_covers(self._settings.ignore, series):
            return {}
        try:
            flat = flatten(record)
        except InputError:
            return record
        takes_all = not self._settings.fields or (series is not None and any_covers(self._settings.fields, series))
        others = {name: value for name, value in flat.items() if any_covers(self._not_watched, name)}
        chosen = {
            name: flat[name]
            for name in flat
            if name not in others and (takes_all or any_covers(self._settings.fields, name))
        }
        watched = (value for name, value in chosen.items() if not any_covers(self._settings.ignore, name))
        return others | chosen if any(as_number(value) is not None for value in watched) else {}
