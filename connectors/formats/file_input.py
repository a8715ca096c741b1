"""Batches from a file or a pipe, less what an earlier run has judged."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .batch import Batch
from .bookmarks import Bookmark
from .reader import Reader
from .settings import InputSettings
from .source import Source

if TYPE_CHECKING:
    from stream_ocsvm import Monitor


class FileInput:
    def __init__(self, source: Source, settings: InputSettings) -> None:
        self._source, self._settings = source, settings
        self.name, self.status, self.size = source.name, source.status, source.size
        self.is_terminal = source.is_terminal
        self.is_table = self.may_be_empty = False
        self._bookmark: Bookmark | None = None

    @property
    def bytes_read(self) -> int:
        return self._source.bytes_read

    @property
    def has_ended(self) -> bool:
        return self._source.has_ended

    def batches(
        self,
        monitor: "Monitor",
        should_stop: Callable[[], bool] = bool,
        resumes: bool = False,
        label: str | None = None,
    ) -> Iterator[Batch]:
        chunks, judged, lines_before = self._source.chunks(should_stop), 0, 0
        if resumes:
            self._bookmark = bookmark = Bookmark(self._source, monitor.position)
            chunks, judged, lines_before = bookmark.chunks(should_stop), bookmark.resumes_after, bookmark.lines_before
        may_grow, was_read = resumes and self._source.path is not None, judged > 0
        reader = Reader(self._source, self._settings, monitor, lines_before, may_grow, label)
        for batch in reader.batches(chunks):
            self.is_table = reader.is_table
            # A log that has just been rotated holds nothing yet, or only its header.
            self.may_be_empty = may_grow and (was_read or self._source.lines_read <= 1)
            yield batch.between(judged, batch.end) if judged else batch
            if batch.end >= judged:
                judged = 0

    def advance(self, line: int) -> bool:
        return self._bookmark is not None and self._bookmark.advance(line)

    def summary(self) -> list[str]:
        return []
