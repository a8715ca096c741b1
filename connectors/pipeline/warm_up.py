"""Tells when warm-up starts and ends, since a run that cannot alert yet looks like one with nothing to say."""

import logging
from collections.abc import Sequence

from stream_ocsvm import Monitor, Outcome

from ..text.wording import counted
from .origin import Origin

log = logging.getLogger(__name__)


class WarmUp:
    def __init__(self, monitor: Monitor, origin: Origin) -> None:
        self._monitor, self._origin = monitor, origin
        self._has_begun = self._is_warming = False

    def _has_keys(self) -> bool:
        return self._monitor.keys not in ([], [None])

    def _length(self) -> str:
        return counted(self._monitor.settings.warmup, "window" if self._monitor.settings.window else "record")

    def follow(self, outcome: Outcome, places: Sequence[int]) -> None:
        if not self._has_begun:
            self._has_begun = True
            # A model that is warming up gives no verdict, which shows as a decision of 0.
            self._is_warming = outcome.decision[0] == 0
            if self._is_warming:
                whose = "each key's" if self._has_keys() else "the"
                log.info("%s", self._origin.about(f"Warming up: no alerts during {whose} first {self._length()}."))
        if self._is_warming and len(judged := outcome.decision.nonzero()[0]):
            self._is_warming = False
            who = "The first key is warm" if self._has_keys() else "Warm-up is over"
            start = f"{self._origin.unit} {places[outcome.table.used[judged[0]]]}" if places else "here"
            log.info("%s", self._origin.about(f"{who}: judging from {start} on."))

    def warn_if_unfinished(self) -> None:
        keys = self._monitor.keys
        if cold := sum(not self._monitor.is_warm(key) for key in keys):
            log.warning(
                "The input ended during warm-up%s, so nothing there could alert. Warm-up takes %s: send more, "
                "lower --warmup, or start from a model that fit has made.",
                f" for {cold:,} of {counted(len(keys), 'key')}" if self._has_keys() else "", self._length(),
            )  # fmt: skip
