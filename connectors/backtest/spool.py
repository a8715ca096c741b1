"""Keeps the input's batches for further passes. A pipe cannot be read twice, and records are too large for memory."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from stream_ocsvm import StreamOcsvmError

from ..formats.batch import Batch


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._batches = file, 0

    def add(self, batch: Batch) -> None:
        try:
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise StreamOcsvmError(
                f"Cannot keep the records in {tempfile.gettempdir()} to try other settings: {error.strerror}. "
                "Set TMPDIR to a folder with room, or give --no-sweep."
            ) from None
        self._batches += 1

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._batches))


@contextmanager
def temporary() -> Iterator[Spool]:
    with tempfile.TemporaryFile() as file:  # it has no name, so only what this process wrote is unpickled
        try:
            yield Spool(file)
        finally:
            with suppress(OSError):  # on a full disk this fails too, and would hide the message that says so
                file.close()
