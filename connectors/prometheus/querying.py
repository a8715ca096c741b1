"""Evaluates PromQL at every multiple of a step, from a time in the past and then as time goes on.

A backfill, catching up and the live stream are one loop of range queries, so they give the same series. Steps are
counted from 1970. Each query pages by itself, and a step is handed on once every query has been asked for it.
"""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_ocsvm import InputError, SettingsError, StreamOcsvmError
from stream_ocsvm.config import durations
from stream_ocsvm.monitoring import Event, duration

from ..formats.batch import Batch
from ..formats.inputs import Polling
from ..formats.settings import InputSettings
from ..formats.telemetry.queries import Answer, AnswerReader, Points
from ..formats.telemetry.selection import Selection
from ..http.backoff import LONGEST_SECONDS, Backoff
from ..text.wording import counted
from .api import MOST_STEPS, Api, Denied, Failure, Refused
from .targets import FAILURES_UNTIL_DOWN, Target, now, pause

if TYPE_CHECKING:
    from stream_ocsvm import Monitor

log = logging.getLogger(__name__)

SAMPLES_IN_MEMORY = 500_000  # over all queries, unless one step has more
SAMPLES_IN_BATCH = 20_000  # likewise
SHORTEST_DELAY, LONGEST_DELAY = 5.0, 60.0  # seconds; between these, the default delay is two steps
TRIES_FOR_HISTORY = 6  # before fit or backtest gives up
LONGEST_GAP = 256  # steps that are passed over at once where a query keeps failing
STEPS_WORTH_TELLING = 20  # catching up on fewer is over before anyone could read of it
MOST_REMARKS = 20  # of the server's, for each query

_OUTCOMES = ("ok", "empty", "partial", "failed")
_STORED = "queries"  # in `Monitor.position`


class _Bookmark(msgspec.Struct):
    """Times are in milliseconds, since the step may change from one run to the next."""

    judged_through: int
    backfill_through: int  # nothing up to here is paged
    expressions: dict[str, str] = {}  # that have been answered, by name


class _Query:
    """One query's way through time, and the samples that it has fetched ahead of the others."""

    def __init__(self, name: str, expression: str, selection: Selection, room: int) -> None:
        self.name, self.expression, self._room = name, expression, room
        self.reader = AnswerReader(selection, name, expression)
        self.target = Target(f"query {name}", "run", "That leaves a gap")
        self.outcomes = dict.fromkeys(_OUTCOMES, 0)
        self.through, self.points = 0, Points.joined([])
        self.page = 1  # steps to ask for next
        self.tries = 0  # that have failed since it last moved on
        self.is_partial = self.is_empty = False
        self.first_time: float | None = None  # of its samples in this run
        self._growth, self._width, self._gap = 16.0, 1.0, 1
        self._remarks: set[str] = set()

    def move_on(self, last: int, points: Points) -> None:
        steps = last - self.through
        self.through, self.points, self.tries, self._gap = last, points, 0, 1
        if self.first_time is None and len(points.times):
            self.first_time = points.times.item(0)
        self.fit_page(steps, points)

    def fit_page(self, steps: int, points: Points) -> None:
        self._width = max(self._width, len(points.times) / steps)
        longer = max(self.page, math.ceil(steps * self._growth))
        self.page = max(min(longer, int(self._room / self._width), MOST_STEPS), 1)

    def ask_for_less(self, steps: int) -> None:
        """The server's limits are unknown, so from now on pages grow slowly."""
        self.page, self._growth = max(steps // 4, 1), 1.2

    def pass_over(self, goal: int) -> bool:
        """Return whether a gap begins. Longer and longer strides get through a bad week in few requests."""
        stride, self._gap = self._gap, min(2 * self._gap, LONGEST_GAP)
        self.through = min(self.through + stride, goal)
        return stride == 1

    def take(self, end: float) -> Points:
        count = int(self.points.times.searchsorted(end))
        taken, self.points = self.points.taken(slice(count)), self.points.taken(slice(count, None))
        return taken

    def tell_of_short_history(self, first: int, last: int, step: float) -> None:
        if self.first_time is None:
            log.warning("The query %s gave no number in all of that time. Check its names and labels.", self.name)
        elif self.first_time / step - first > (last - first) / 10 + 1:
            log.warning(
                "The query %s has only %s of history. Prometheus keeps 15 days unless its retention is raised.",
                self.name, duration(last * step - self.first_time),
            )  # fmt: skip

    def pass_on_remarks(self, answer: Answer) -> None:
        for remark in (*answer.warnings, *answer.infos):
            if remark[:300] not in self._remarks and len(self._remarks) < MOST_REMARKS:
                self._remarks.add(remark[:300])
                level = logging.WARNING if remark in answer.warnings else logging.INFO
                log.log(level, "Of the query %s, the server says: %.300s", self.name, remark)


def _moment(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


class QueryInput(Polling):
    """A record's line is the number of its step in this run."""

    def __init__(self, settings: InputSettings, is_live: bool) -> None:
        if not settings.prometheus:
            raise SettingsError(
                "--query and --backfill need a server to ask, as in --prometheus http://localhost:9090."
            )
        if not settings.query:
            raise SettingsError("--prometheus needs a query, as in --query 'load=node_load1'.")
        if not (is_live or settings.backfill):
            raise SettingsError("Say how much of Prometheus's history to read, as in --backfill 21d.")
        self._api, self._is_live = Api(settings.prometheus.get_secret_value().strip(), settings), is_live
        self._every, seconds = settings.every, durations.seconds(settings.every)
        self._step = max(round(1000 * seconds), 1)
        self._history = durations.seconds(settings.backfill) if settings.backfill else 0.0
        self._delay = min(max(2 * seconds, SHORTEST_DELAY), LONGEST_DELAY)
        if settings.query_delay:
            self._delay = durations.seconds(settings.query_delay)
        self._selection, room = Selection(settings.series), SAMPLES_IN_MEMORY // len(settings.query)
        self._queries = [_Query(*query, self._selection, room) for query in settings.query.items()]
        self._server, self._backoff = Target(self._api.name, "query", "It will be asked again"), Backoff()
        self.name = self._api.name
        self.targets = [self.name, *(query.target.name for query in self._queries)]
        self._origin = self._handed_on = self._newest()
        self._bookmark = _Bookmark(self._origin * self._step, 0)

    def _newest(self) -> int:
        return int(1000 * (time.time() - self._delay)) // self._step

    def batches(
        self,
        monitor: "Monitor",
        should_stop: Callable[[], bool] = bool,
        resumes: bool = False,
        label: str | None = None,
    ) -> Iterator[Batch]:
        if label and label not in (names := [query.name for query in self._queries]):
            raise SettingsError(f"--label must name one of the queries: {', '.join(names)}.")
        self._position = monitor.position if resumes else {}
        self._begin(has_learned=resumes and monitor.count > 0)
        for batch in self._polls():
            yield batch
            if should_stop():
                return

    def _begin(self, has_learned: bool) -> None:
        newest = self._newest()
        if stored := self._position.get(_STORED):
            self._bookmark = msgspec.convert(stored, _Bookmark)
        elif self._history and not has_learned:
            steps = math.ceil(1000 * self._history / self._step)
            self._bookmark = _Bookmark(max(newest - steps, 0) * self._step, newest * self._step)
        else:
            self._bookmark = _Bookmark((newest - 1) * self._step, 0)
            if self._history:
                log.warning("There is no backfill, since the state has learned already. For one, name a new --state.")
        self._origin = self._handed_on = self._bookmark.judged_through // self._step
        self.is_behind = self._origin < newest
        for query in self._queries:
            query.through = self._origin
        log.info("Asking %s for %s every %s.", self.name, ", ".join(each.name for each in self._queries), self._every)
        if self._bookmark.judged_through > 1000 * time.time():
            log.warning(
                "The state is ahead of the clock. Nothing is judged until %s.", _moment(self._origin * self._step)
            )

    def _polls(self) -> Iterator[Batch]:
        for query in self._queries:
            if self._bookmark.expressions.get(query.name) != query.expression:
                yield from self._check(query)
        self._bookmark.expressions = {query.name: query.expression for query in self._queries}
        yield from self._read_through(self._bookmark.backfill_through // self._step, is_backfill=True)
        while self._is_live:
            yield from self._read_through(self._newest(), is_backfill=False)
            self._selection.warn_of_unmatched()
            due = (self._handed_on + 1) * self._step / 1000 + self._delay
            yield from pause(min(due - time.time(), 1.0))  # no longer, since the clock may be set
        if all(query.first_time is None for query in self._queries):
            raise InputError(f"No query gave a number in that time. Try them at {self.name}/graph.")
        self.has_ended = True

    def _ask(self, query: _Query, first: int, last: int) -> Generator[Batch, None, tuple[Answer, Points]]:
        return self._api.query_range(query.expression, query.reader, first * self._step, last * self._step, self._step)

    def _check(self, query: _Query) -> Iterator[Batch]:
        """Try a new query on the present. One that has worked before must not keep a restart from watching."""
        while True:
            try:
                _, points = yield from self._ask(query, newest := self._newest(), newest)
                break
            except Refused as refusal:
                raise SettingsError(
                    f"{self.name} refuses the query {query.name}: {refusal}. Correct --query."
                ) from None
            except Denied as denial:
                raise SettingsError(f"Cannot query {self.name}: {denial}.") from None
            except Failure as failure:
                if not self._is_live:
                    raise StreamOcsvmError(f"Cannot query {self.name}: {failure}. Check --prometheus.") from None
                yield from self._wait_out(query, failure)
        query.fit_page(1, points)
        if query.name in self._bookmark.expressions:
            log.warning(
                "The query %s has changed, but its series keep what they learned. To start anew, rename it.", query.name
            )
        elif self._bookmark.expressions:
            log.info("The query %s is new to this state, so its series warm up without a backfill.", query.name)

    def _read_through(self, goal: int, is_backfill: bool) -> Iterator[Batch]:
        start = self._handed_on
        if goal <= start:
            return
        self.is_behind, self.is_backfilling = True, is_backfill
        is_long = goal - start > STEPS_WORTH_TELLING
        if is_long:
            length, since = duration((goal - start) * self._step / 1000), _moment((start + 1) * self._step)
            log.info("%s %s, from %s.", "Backfilling" if is_backfill else "Catching up on", length, since)
        while self._handed_on < goal:
            self.share_done = (self._handed_on - start) / (goal - start) if is_long else None
            last = min(self._queries, key=lambda query: query.through)
            if last.through > self._handed_on:
                yield from self._hand_on(last.through, start, goal)
            else:
                yield from self._fetch(last, goal)
        self.is_behind, self.is_backfilling, self.share_done = is_backfill and self._newest() > goal, False, None
        for query in self._queries if is_backfill else ():
            query.tell_of_short_history(start, goal, self._step / 1000)
        if is_long and self._is_live:
            log.info(
                "%s, through %s.", "The backfill is done" if is_backfill else "Caught up", _moment(goal * self._step)
            )

    def _fetch(self, query: _Query, goal: int) -> Iterator[Batch]:
        """Make one try to move a query on."""
        first, last = query.through + 1, min(query.through + query.page, goal)
        is_present = last == goal and not self.is_backfilling
        # If the server answers another query, then this one's failure is its own, and must not hold up the rest.
        is_alone = query.tries >= FAILURES_UNTIL_DOWN and (yield from self._answers_another(query))
        try:
            answer, points = yield from self._ask(query, first, last)
        except Failure as failure:
            query.ask_for_less(last - first + 1)
            if first < last and isinstance(failure, Refused):
                return
            query.outcomes["failed"] += 1
            query.tries += 1
            if is_alone or isinstance(failure, Refused):
                yield from self._leave_gap(query, goal, failure)
            else:
                yield from self._wait_out(query, failure)
            return
        yield from self._note_answer(self._server)
        query.pass_on_remarks(answer)
        query.outcomes["partial" if answer.may_lack_data else "ok" if len(points.times) else "empty"] += 1
        if answer.may_lack_data and not query.is_partial:
            query.tries += 1
            if query.tries < FAILURES_UNTIL_DOWN:  # a sum over some of the stores looks like a fall
                yield from self._wait()
                return
            log.warning("Answers to the query %s stay partial, so they are judged as they are.", query.name)
        query.is_partial = answer.may_lack_data
        self._backoff.reset()
        query.move_on(last, points)
        yield from self._note_answer(query.target)
        if is_present and query.is_empty != (not len(points.times)):
            query.is_empty = not query.is_empty
            if query.is_empty:
                log.warning("The query %s returns nothing, so none of its series is judged.", query.name)
            else:
                log.info("The query %s returns numbers again.", query.name)

    def _answers_another(self, failing: _Query) -> Generator[Batch, None, bool]:
        others = [query for query in self._queries if query is not failing]
        if not others:
            return False
        try:
            yield from self._ask(min(others, key=lambda query: query.tries), newest := self._newest(), newest)
        except Failure:
            return False
        return True

    def _note_answer(self, target: Target) -> Iterator[Batch]:
        """An incident may be open after failures, or from an earlier run."""
        is_news = target.failures_in_a_row or not target.polls
        scrape = target.answered(now())
        if is_news:
            yield Batch(scrape=scrape)

    def _leave_gap(self, query: _Query, goal: int, failure: Failure) -> Iterator[Batch]:
        since = _moment((query.through + 1) * self._step)
        is_new = query.pass_over(goal)
        yield from self._note_answer(self._server)
        if query.through == goal and not self.is_backfilling:
            yield Batch(scrape=query.target.failed(now(), str(failure)))
        elif is_new:
            log.warning("The query %s fails at %s: %s. That leaves a gap.", query.name, since, failure)

    def _wait_out(self, query: _Query, failure: Failure) -> Iterator[Batch]:
        yield Batch(scrape=self._server.failed(now(), str(failure)))
        if not self._is_live and query.tries >= TRIES_FOR_HISTORY:
            raise StreamOcsvmError(f"Gave up on the query {query.name} at {self.name}: {failure}. Try again later.")
        yield from self._wait()

    def _wait(self) -> Iterator[Batch]:
        """Live, tries are a step apart, so that a quick restart of the server is no incident."""
        usual = min(self._step / 1000, LONGEST_SECONDS) if self._is_live else 0.0
        return pause(max(usual, self._backoff.next_wait(), self._api.retry_after))

    def _hand_on(self, last: int, start: int, goal: int) -> Iterator[Batch]:
        """Each batch ends with a whole step, so that a run can resume after it."""
        points = Points.joined([query.take((last + 0.5) * self._step / 1000) for query in self._queries])
        steps = np.rint(points.times * (1000 / self._step)).astype(np.int64)
        done = 0
        for through in sorted({*steps[SAMPLES_IN_BATCH::SAMPLES_IN_BATCH].tolist(), last}):
            own = slice(done, done := int(steps.searchsorted(through, "right")))
            self._handed_on = through
            if self.share_done is not None:
                self.share_done = (through - start) / (goal - start)
            yield Batch(points.taken(own).samples(), (steps[own] - self._origin).tolist(), end=through - self._origin)

    def advance(self, line: int) -> bool:
        if line > 0:
            self._bookmark.judged_through = (self._origin + line) * self._step
        if line > 0 or _STORED not in self._position:
            self._position[_STORED] = msgspec.to_builtins(self._bookmark)
        return line > 0

    def link(self, line: Event) -> str | None:
        leading = [cause["feature"] for cause in line.get("because", ())] + [line["key"] or ""]
        for name in (series.partition("{")[0] for series in leading):
            for query in self._queries:
                if name in query.reader.names or name == query.target.name:
                    return self._api.link(query.expression)
        return self._api.link(self._queries[0].expression)

    def collect(self) -> Iterator[Metric]:
        answers = CounterMetricFamily(
            "stream_ocsvm_queries", "Requests, by how they went.", labels=("query", "outcome")
        )
        for query in self._queries:
            for outcome, count in query.outcomes.items():
                answers.add_metric((query.name, outcome), count)
        yield answers
        lag = max(self._newest() - self._handed_on, 0) * self._step / 1000
        yield GaugeMetricFamily("stream_ocsvm_query_lag_seconds", "How far the queries are behind their schedule.", lag)

    def summary(self) -> list[str]:
        totals = {outcome: sum(query.outcomes[outcome] for query in self._queries) for outcome in _OUTCOMES}
        troubles = ", ".join(f"{totals[outcome]:,} {outcome}" for outcome in _OUTCOMES[1:] if totals[outcome])
        return [f"{counted(sum(totals.values()), 'request')}{troubles and f' ({troubles})'}"]
