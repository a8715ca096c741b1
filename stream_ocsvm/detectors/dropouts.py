"""Reports a silence for fields that had always come and then stop, as when a sensor drops out.

Rows are taken in blocks. A set of fields is an integer with a bit for each column.
"""

import json
import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.records import Key

from .contract import MOST_REASONS, Condition, Detector, Findings, reason

BLOCK = 8  # rows
STEADY_BLOCKS, SILENT_BLOCKS = 16, 2  # a field that came in each of the first and in none of the second has stopped


class Attendance(Struct):
    rows: int = 0  # of the block that is being filled
    came: int = 0  # in any of those
    stayed: int = 0  # in all of them
    blocks: list[tuple[int, int]] = []  # the same two for the latest blocks
    faithful: int = 0  # in every row of all those, if none is silent
    optional: int = 0  # fields that have stopped in a history, or whose silence was accepted
    silent: dict[str, int] = {}  # the fields that stopped together and are still away, by the incident's subject


def _columns(fields: int) -> list[int]:
    return [column for column in range(fields.bit_length()) if fields >> column & 1]


class Dropouts(Detector[Attendance]):
    name = "dropouts"

    @classmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        return type(gatherer) is Gatherer

    def start(self, key: Key) -> Attendance:
        return Attendance()

    def judge(self, rows: Rows, states: Sequence[Attendance], wants_bands: bool) -> Findings | None:
        if self._is_all_well(rows, states):
            return None
        return Findings.of_conditions(len(rows), list(self._follow(rows, states)))

    def study(self, rows: Rows, states: Sequence[Attendance]) -> None:
        for condition in () if self._is_all_well(rows, states) else self._follow(rows, states):
            self.accept_condition(states[rows.owners.item(condition.row)], condition.cause, condition.subject)

    def _is_all_well(self, rows: Rows, states: Sequence[Attendance]) -> bool:
        """While no field is ever missing, the rows need only be counted."""
        if self.gatherer.reader.schema.has_samples:  # series come and go freely
            return True
        values = rows.table.rows
        whole = (1 << values.shape[1]) - 1
        for state in states:
            if state.faithful & state.stayed != whole:
                return False
        # NumPy is slow to start, which counts for a lone row.
        is_complete = not (math.isnan(sum(values[0].tolist())) if len(values) == 1 else np.isnan(values).any())
        if is_complete:
            for state, count in zip(states, rows.counts(), strict=True):
                state.rows = (state.rows + count) % BLOCK
        return is_complete

    def _follow(self, rows: Rows, states: Sequence[Attendance]) -> Iterator[Condition]:
        packed = np.packbits(~np.isnan(rows.table.rows), axis=1, bitorder="little")
        data, size = packed.tobytes(), packed.shape[1]
        fields = [int.from_bytes(data[size * row : size * (row + 1)], "little") for row in range(len(rows))]
        for row, (owner, own) in enumerate(zip(rows.owners.tolist(), fields, strict=True)):
            state = states[owner]
            state.came, state.stayed = (state.came | own, state.stayed & own) if state.rows else (own, own)
            state.rows = (state.rows + 1) % BLOCK
            if not state.rows:
                yield from self._end_block(state, row)

    def _end_block(self, state: Attendance, row: int) -> Iterator[Condition]:
        state.blocks = [*state.blocks[1 - STEADY_BLOCKS - SILENT_BLOCKS :], (state.came, state.stayed)]
        for subject, fields in list(state.silent.items()):
            state.silent[subject] = fields & ~state.came
            if not state.silent[subject]:
                del state.silent[subject]
                yield Condition(row, "silence", subject, None, "recovered" if fields else "expired")
        if len(state.blocks) < STEADY_BLOCKS + SILENT_BLOCKS:
            return
        came, stayed = zip(*state.blocks, strict=True)
        state.faithful = 0 if state.silent else reduce(and_, stayed)
        steady = reduce(and_, came[:STEADY_BLOCKS]) & reduce(or_, stayed[:STEADY_BLOCKS])
        if stopped := steady & ~reduce(or_, came[STEADY_BLOCKS:]) & ~state.optional:
            names, rows = [self.fields[column] for column in _columns(stopped)], float(SILENT_BLOCKS * BLOCK)
            state.silent[names[0]] = stopped
            because = [
                reason(name, "records without it", rows, 0.0, f"{name} has stopped coming") | {"share": 1 / len(names)}
                for name in names[:MOST_REASONS]
            ]
            yield Condition(row, "silence", names[0], because)

    def is_warm(self, state: Attendance) -> bool:
        """It raises no alerts."""
        return False

    def accept(self, state: Attendance, evidence: Sequence[Any]) -> None:
        """It has no part in an anomaly."""

    def accept_condition(self, state: Attendance, cause: str, subject: str) -> None:
        if cause == "silence":
            state.optional |= state.silent.get(subject, 0)

    def forget(self, state: Attendance, columns: Sequence[int]) -> None:
        """An incident that is left with no field closes at the end of the block."""
        kept = ~sum(1 << column for column in columns)
        for name in ("came", "stayed", "faithful", "optional"):
            setattr(state, name, getattr(state, name) & kept)
        state.blocks = [(came & kept, stayed & kept) for came, stayed in state.blocks]
        state.silent = {subject: fields & kept for subject, fields in state.silent.items()}

    def export(self, state: Attendance) -> Any:
        """As JSON, whose integers may be of any size."""
        return json.dumps(msgspec.to_builtins(state))

    def restore(self, saved: Any) -> Attendance:
        return msgspec.convert(json.loads(saved), Attendance)

    def borrow(self, state: Attendance, is_same_key: bool) -> Attendance:
        """Another key may well have other fields."""
        return Attendance(blocks=list(state.blocks) if is_same_key else [], optional=state.optional)
