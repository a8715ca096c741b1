"""Tells the JSON documents of telemetry apart, and unpacks each into its records."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from stream_ocsvm import InputError

from ..batch import Record
from ..json_lines import as_object
from . import collectd, otlp, queries, telegraf
from .selection import Selection

if TYPE_CHECKING:
    from stream_ocsvm import Monitor


# Every document that is recognised here has one of these fields.
_TELLTALE_NAMES = frozenset({"dsnames", "fields", "metrics", "resourceMetrics", "data", "errorType"})


def are_plain(objects: Iterable[Record]) -> bool:
    """A quick test that none is telemetry. False says only that some may be."""
    return all(map(_TELLTALE_NAMES.isdisjoint, objects))


def has_own_keys(monitor: "Monitor") -> bool:
    """Whether `key` names parts of Telegraf's JSON, or the saved model was learned from records with no key."""
    return any(map(telegraf.is_part, monitor.settings.key_fields())) or None in monitor.keys


class Documents:
    """With `keeps_telegraf_plain`, Telegraf's metrics are records like any other JSON object, not series."""

    def __init__(self, selection: Selection, keeps_telegraf_plain: bool = False) -> None:
        self._selection = selection
        self._passes_telegraf_on = keeps_telegraf_plain and selection.wants_all  # at the speed of plain JSON
        self._telegraf = partial(telegraf.records, selection=selection, as_series=not keeps_telegraf_plain)

    def _recognise(self, document: Any) -> tuple[str, Callable[[], Iterable[Record]]] | None:
        several = document if isinstance(document, list) and document else [document]
        if collectd.is_value_list(several[0]):
            return "collectd's JSON", partial(collectd.records, several, self._selection)
        if not isinstance(document, dict):
            return None
        if telegraf.is_metric(document) and not self._passes_telegraf_on:
            return "Telegraf's JSON", partial(self._telegraf, [document])
        if telegraf.is_batch(document):
            return "Telegraf's JSON", partial(self._telegraf, document["metrics"])
        if otlp.is_export(document):
            return "OTLP JSON", partial(otlp.records, document, self._selection)
        if queries.is_answer(document):
            return "the answer to a Prometheus query", partial(queries.records, document, self._selection)
        return None

    def format_of(self, document: Any) -> str | None:
        """None for a plain record."""
        recognised = self._recognise(document)
        return recognised and recognised[0]

    def records(self, document: Any, only_otlp: bool = False) -> Iterable[Record]:
        """Raise `InputError` at once if the document is malformed, with a cause that reads on from "Line 7: "."""
        if only_otlp and not otlp.is_export(as_object(document)):
            raise InputError("it has no resourceMetrics, so it is not OTLP metrics; check --format")
        if (recognised := self._recognise(document)) is None:
            return [as_object(document)]
        name, unpack = recognised
        try:
            return unpack()
        except InputError:
            raise
        except ValueError as error:  # also msgspec's
            raise InputError(f"it looks like {name}, but is malformed ({error!s:.200}); correct it") from None
