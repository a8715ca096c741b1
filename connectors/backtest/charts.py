"""The numbers behind the report's charts, which report.js draws. Their size is bounded, whatever the input."""

import base64
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_ocsvm.records import any_covers

from ..text.messages import printable
from ..text.wording import counted
from .details import Details
from .history import Array, History, Page, Span
from .replay import Replay

# The fields that lead what is listed are always drawn, and so are their keys. These limits hold for the others.
MOST_KEYS = 60
MOST_FIELDS, MOST_SERIES = 32, 240  # on view at once, and for all keys together
MOST_POINTS = 60_000  # in one chart, which must still pan smoothly
MOST_BYTES, POINTS_FOR_ALL_KEYS = 3_200_000, 18_000

_MARGIN = 60  # rows on each side of an incident, at the least
_FEWEST_FOR_DETAIL = 16  # points for one incident
_LARGEST = 1e30  # well within single precision
_JUST_PAST = 1.001
_GAP, _MOST_GAPS = 5, 50  # a gap is this many times the step that nine in ten do not pass
_MOST_ALERTS_TRACED = 40
_LONGEST_NAME = 200
_VALUES_IN_MEMORY = 2_000_000

Section = dict[str, Any]


def surroundings(first: int, last: int, count: int) -> tuple[int, int]:
    """The first and last of `count` rows to show when zooming in on some of them."""
    margin = max(_MARGIN, last - first)
    return max(first - margin, 0), min(last + margin, count - 1)


class Thinner:
    """Cuts a series down without losing a spike: each bucket of rows keeps its lowest and highest value, in order.

    `x` is sorted. `details` are spans of rows, the most important first, whose surroundings share half of the points.
    """

    def __init__(self, x: Array, details: Sequence[tuple[int, int]], points: int) -> None:
        self._starts = np.arange(len(x)) if len(x) <= points else _bucket_starts(x, details, points)
        self._sizes = np.diff(self._starts, append=len(x))
        self._is_kept = np.column_stack([self._sizes > 0, self._sizes > 1]).ravel()  # a lone row is one point
        self.is_whole = len(x) <= points
        self.x = self._paired(x[self._starts], x[self._starts + self._sizes - 1])

    def _paired(self, first: Array, second: Array) -> Array:
        return np.column_stack([first, second]).ravel()[self._is_kept]

    def _first_with(self, values: Array, wanted: Array) -> Array:
        rows = np.where(values == np.repeat(wanted, self._sizes), np.arange(len(values)), len(values))
        return np.minimum.reduceat(rows, self._starts)

    def extremes(self, values: Array) -> Array:
        lowest, highest = np.fmin.reduceat(values, self._starts), np.fmax.reduceat(values, self._starts)
        is_rising = self._first_with(values, lowest) <= self._first_with(values, highest)
        return self._paired(np.where(is_rising, lowest, highest), np.where(is_rising, highest, lowest))

    def envelope(self, low: Array, high: Array) -> tuple[Array, Array]:
        lowest, highest = np.fmin.reduceat(low, self._starts), np.fmax.reduceat(high, self._starts)
        return self._paired(lowest, lowest), self._paired(highest, highest)


def _detail_starts(first: int, last: int, count: int, points: int) -> Array:
    """Every row of the surroundings if they fit. Otherwise every row near the onset, and buckets for the rest."""
    start, end = surroundings(first, last, count)
    if end - start + 3 <= points:
        return np.arange(start, end + 2)
    reach = points // 4 - 2
    spread = np.linspace(start, end + 1, reach).astype(np.intp)
    return np.concatenate([spread, np.arange(max(first - reach, 0), first + reach + 1), [last + 1]])


def _bucket_starts(x: Array, details: Sequence[tuple[int, int]], points: int) -> Array:
    for_details = points // 2 if details else 0
    overview = np.searchsorted(x, np.linspace(x[0], x[-1], (points - for_details) // 2, endpoint=False))
    details = details[: for_details // _FEWEST_FOR_DETAIL]
    starts = [_detail_starts(first, last, len(x), for_details // len(details)) for first, last in details]
    edges = np.unique(np.concatenate([overview, *starts]))
    return edges[edges < len(x)]


def merged(starts: Array, ends: Array, most: int) -> Array:
    """Return at most so many spans as pairs, by joining those that overlap and then those that are closest."""
    if not len(starts):
        return np.empty((0, 2))
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    gaps = starts[1:] - ends[:-1]
    widest = np.argsort(-gaps, kind="stable")[: most - 1]
    breaks = np.sort(widest[gaps[widest] > 0])
    return np.column_stack([starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]])


class Listed(NamedTuple):
    """An incident or a missed event, which the reader can zoom in on."""

    span: Span
    leads: list[str]  # the fields that are to blame, the most first
    reason: dict[str, Any] | None = None  # of an incident, its first
    is_drift: bool = False


class Zoom(NamedTuple):
    """What the charts show when a row of a table is picked."""

    section: int
    start: float
    end: float
    lead: str | None  # the numbers of those to blame among the section's fields, with spaces between them
    reason: int | None  # among `Charts.reasons`


def caption(name: str) -> str:
    return printable(name[:_LONGEST_NAME])


def _doubles(numbers: ArrayLike) -> str:
    return base64.b64encode(np.clip(numbers, -_LARGEST, _LARGEST).astype("<f8").tobytes()).decode()


def _singles(numbers: Array) -> str:
    return base64.b64encode(np.clip(numbers, -_LARGEST, _LARGEST).astype("<f4").tobytes()).decode()


def _gaps(x: Array) -> str:
    """The middles of the widest stretches without a row, across which no line is drawn. `x` is sorted."""
    steps = np.diff(x)
    usual = np.quantile(steps[steps > 0], 0.9, method="lower") if steps.any() else 0.0
    widest = np.argsort(-steps)[:_MOST_GAPS]
    widest = np.sort(widest[steps[widest] > _GAP * usual])
    return _doubles(x[widest] + steps[widest] / 2)


def _overlay(field: str, curves: dict[str, Any]) -> Section:
    """A waveform's odd cycle or spectrum, over the normal one."""
    normal = "the usual one" if curves["of"] == "spectrum" else "the nearest normal one"
    return {
        "caption": f"{caption(field)}: its oddest {curves['of']}, over {normal} (dotted)",
        "unit": curves["unit"],
        "x": _doubles(curves["step"] * (np.arange(len(curves["seen"])) + (1 if curves["of"] == "spectrum" else 0.5))),
        "value": _doubles(curves["seen"]),
        "expected": _doubles(curves["normal"]),
    }


def _positions(history: History, zone: tzinfo) -> Array:
    """Each row's time on the zone's clocks, in milliseconds, if nearly all have one. Otherwise its line."""
    if not history.has_times:
        return history.lines.astype(float)
    rows = np.arange(len(history.lines))
    seconds = np.interp(rows, rows[history.is_dated], history.seconds[history.is_dated])
    quarters, places = np.unique(seconds // 900 * 900, return_inverse=True)  # clocks change on a quarter hour
    offsets = [datetime.fromtimestamp(quarter, zone).utcoffset() for quarter in quarters.tolist()]
    return 1000 * (seconds + np.array([offset.total_seconds() if offset else 0.0 for offset in offsets])[places])


class Charts:
    """`listed` has the most important first."""

    def __init__(self, replay: Replay, details: Details, listed: Sequence[Listed]) -> None:
        self._replay, self._history, self._details = replay, replay.history, details
        self.zone = replay.feed.monitor.settings.zone() or UTC
        self._x = _positions(replay.history, self.zone)
        self.limits = float(self._x.min()), float(max(self._x.max(), self._x.min() + 1))
        self._keys, self._spans = list(self._history.keys), [each.span for each in listed]
        self._pages: defaultdict[int, list[Page]] = defaultdict(list)
        for page in replay.pages:
            self._pages[page.span.owner].append(page)
        self._leads: dict[int, set[str]] = {}
        for each in listed:
            self._leads.setdefault(each.span.owner, set()).update(each.leads[:1])
        self.owners = self._owners_to_draw()
        self._has_overview = len(self._keys) > 1
        self._fields = {owner: self._fields_to_draw(owner) for owner in self.owners}
        self.reasons: list[Section] = []

    def _owners_to_draw(self) -> list[int]:
        """The noisiest first."""
        history = self._history
        alerts = np.bincount(history.owners[history.alerts], minlength=len(history.keys))
        noisiest = sorted(history.keys.values(), key=lambda owner: (-len(self._pages[owner]), -alerts[owner]))
        others = [owner for owner in noisiest if owner not in self._leads][: max(MOST_KEYS - len(self._leads), 0)]
        drawn = {*self._leads, *others}
        return [owner for owner in noisiest if owner in drawn]

    def _fields_to_draw(self, owner: int) -> tuple[list[str], int]:
        """Return them, and how many the key has in all. The most often blamed go first, and then the most restless."""
        fields, leads = self._details.liveliness(self._history.by_key[owner]), self._leads.get(owner, set())
        blame = Counter(cause["feature"] for page in self._pages[owner] for cause in page.incident["because"])
        share = max(min(MOST_FIELDS, MOST_SERIES // len(self.owners)), len(leads & set(fields)))
        is_choice = len(fields) > share  # if all are drawn, the others keep the order of the input
        ranked = sorted(fields, key=lambda field: (field not in leads, -blame[field], -is_choice * fields[field]))
        return ranked[:share], len(fields)

    def key_name(self, owner: int) -> str:
        key = self._keys[owner]
        return "Records without a key" if key is None else caption(key)

    def _on_axis(self, span: Span) -> tuple[float, float]:
        start, end = sorted(self._x[self._history.by_key[span.owner][[span.first, span.last]]].tolist())
        return start, end

    def zoom(self, listed: Listed) -> Zoom:
        owner, first, last = listed.span
        start, end = self._on_axis(Span(owner, *surroundings(first, last, len(self._history.by_key[owner]))))
        fields = self._fields[owner][0]
        lead = " ".join(str(fields.index(field)) for field in dict.fromkeys(listed.leads) if field in fields) or None
        if reason := self._reason(listed):
            self.reasons.append(reason)
        section = self.owners.index(owner) + self._has_overview
        start, end = (start, end) if start < end else self.limits
        return Zoom(section, start, end, lead, len(self.reasons) - 1 if reason else None)

    def _reason(self, listed: Listed) -> Section | None:
        """What an incident said of its leading field, unless the field's own chart shows just that."""
        (owner, first, last), reason = listed.span, listed.reason
        if not reason or reason["value"] is None or reason["expected"] is None:
            return None
        lead, aspect, rows = reason["feature"], reason["aspect"], self._history.by_key[owner][first : last + 1]
        if "curves" in reason:
            return _overlay(lead, reason["curves"])
        if listed.is_drift:
            said = [(row, reason["value"], reason["expected"]) for row in sorted({rows[0], rows[-1]})]
        else:
            said = [
                (row, own.value, own.expected)
                for row in rows[self._history.alerts[rows]].tolist()
                for own in self._details.reasons[row]
                if own[:2] == (lead, aspect) and None not in own
            ]
        if not said:
            return None
        alerts, told, expected = np.array(said, float).T
        value, _, low, high = self._details.series([lead], alerts.astype(np.intp))[0]
        if np.allclose(value, told, rtol=1e-9, atol=0) and np.mean((value < low) | (value > high)) >= 0.5:
            return None
        with np.errstate(all="ignore"):
            spread = np.linspace(0, len(said) - 1, min(len(said), _MOST_ALERTS_TRACED)).astype(np.intp)
            kept = np.union1d(spread, np.argmax(abs(told - expected)))
        when = "when the incident opened" if listed.is_drift else "at each alert"
        return {
            "caption": f"{caption(lead)}: its {caption(aspect)} {when}, and what was expected of that (dotted)",
            "x": _doubles(self._x[alerts[kept].astype(np.intp)]),
            "value": _doubles(told[kept]),
            "expected": _doubles(expected[kept]),
        }

    def _shaded(self, page: Page) -> tuple[float, float]:
        start, end = self._on_axis(page.span._replace(last=page.through))
        is_unheard_since = page.incident["cause"] == "silence" and page.span.first == page.through
        return start, self.limits[1] if is_unheard_since else end

    def _shading(self, owners: Sequence[int], most: int) -> Section:
        truth = self._replay.truth
        spans = {
            "incidents": [self._shaded(page) for owner in owners for page in self._pages[owner]],
            "events": [self._on_axis(span) for owner in owners for span in truth.events.of_key(owner)] if truth else [],
        }
        pairs = {name: np.array(own, float).reshape(-1, 2) for name, own in spans.items()}
        return {name: _doubles(merged(own[:, 0], own[:, 1], most)) for name, own in pairs.items()}

    def _name(self, field: str, owner: int) -> str:
        monitor, details = self._replay.feed.monitor, self._details
        is_declared = field in details.rates or field in details.counters.get(self._keys[owner], ())
        is_rate = is_declared or (not monitor.by_scrape and any_covers(monitor.settings.counters, field))
        return caption(field) + is_rate * f" (its rise per {'second' if self._history.has_times else 'record'})"

    def _all_series(self, fields: list[str], rows: Array) -> Iterator[tuple[str, Array]]:
        at_a_time = max(_VALUES_IN_MEMORY // len(rows), 1)
        for start in range(0, len(fields), at_a_time):
            some = fields[start : start + at_a_time]
            yield from zip(some, self._details.series(some, rows), strict=True)

    def _series(self, name: str, series: Array, x: Array, thinner: Thinner) -> Section:
        series = np.clip(np.where(np.isfinite(series), series, np.nan), -_LARGEST, _LARGEST)
        offset = float(np.nanmedian(series[0]))  # single precision would lose a small move on a large value
        value, _, low, high = series - offset
        low, high = thinner.envelope(low, high)
        lines = {"value": thinner.extremes(value), "low": low, "high": high}
        return {
            "name": name,
            "offset": offset,
            "gaps": _gaps(x[~np.isnan(value)]) if self._history.has_times else "",
        } | {name: _singles(line) for name, line in lines.items()}

    def _section(self, rows: Array, owners: Sequence[int], fields: list[str], points: int) -> Section:
        history = self._history
        order = np.argsort(self._x[rows], kind="stable")
        x, alerts = self._x[rows[order]], history.alerts[rows[order]]
        listed = (self._on_axis(span) for span in self._spans if span.owner in owners)
        thinner = Thinner(x, [(int(x.searchsorted(start)), int(x.searchsorted(end))) for start, end in listed], points)
        excess = history.excess[rows[order]]
        excess = np.where(alerts, np.fmax(excess, _JUST_PAST), excess)  # a category can alert short of the threshold
        thinned, lowest_alert = thinner.extremes(excess), thinner.envelope(np.where(alerts, excess, np.nan), excess)[0]
        return {
            "x": _doubles(thinner.x),
            "gaps": _gaps(x) if history.has_times else "",
            "isWhole": thinner.is_whole,
            "excess": _singles(thinned),
            "alerts": base64.b64encode((thinned >= lowest_alert).tobytes()).decode(),
            "fields": [
                self._series(self._name(field, owners[0]), own[:, order], x, thinner)
                for field, own in self._all_series(fields, rows)
            ],
            **self._shading(owners, points // 8),
        }

    def sections(self) -> list[Section]:
        """One for each key that can be picked, after one for all keys if there are several."""
        history, sections = self._history, []
        if self._has_overview:
            everything = self._section(np.arange(len(self._x)), range(len(self._keys)), [], POINTS_FOR_ALL_KEYS)
            sections.append(everything | {"title": "All keys", "isOfOneKey": False, "fieldsInAll": 0})
        # A point has its place, its excess, a share of the shading, and three numbers for each field.
        points = min(MOST_BYTES // sum(17 + 12 * len(fields) for fields, _ in self._fields.values()), MOST_POINTS)
        for owner, (fields, fields_in_all) in self._fields.items():
            title = f"{self.key_name(owner)}: {counted(len(self._pages[owner]), 'page')}"
            section = self._section(history.by_key[owner], [owner], fields, points)
            sections.append(section | {"title": title, "isOfOneKey": True, "fieldsInAll": fields_in_all})
        return sections
