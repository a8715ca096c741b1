"""Keeps in a temporary file what is needed again: a pipe cannot be read twice, and history is too large for memory."""

import mmap
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Generic, TypeVar

from stream_ocsvm import StreamOcsvmError

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """A list that is written first and read afterwards. Arrays come back as views of the file, so they cost no copy."""

    def __init__(self, file: IO[bytes], purpose: str, remedy: str) -> None:
        self._file, self._purpose, self._remedy = file, purpose, remedy
        self._places: list[list[slice]] = []  # of each item's pickle, and of its arrays
        self._view: memoryview | None = None

    def append(self, item: Item) -> None:
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
        try:
            self._places.append(
                [self._write(part) for part in (memoryview(pickled), *(array.raw() for array in arrays))]
            )
            self._file.flush()
        except OSError as error:
            raise StreamOcsvmError(
                f"Cannot keep the records in {tempfile.gettempdir()} to {self._purpose}: {error.strerror}. "
                f"Set TMPDIR to a folder with room, or {self._remedy}."
            ) from None

    def _write(self, part: memoryview) -> slice:
        self._file.write(bytes(-self._file.tell() % 8))  # so that numbers are aligned
        return slice(self._file.tell(), self._file.tell() + self._file.write(part))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Item:
        pickled, *arrays = self._places[index]
        if self._view is None:
            self._view = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY))
        item: Item = pickle.loads(self._view[pickled], buffers=[self._view[place] for place in arrays])
        return item

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))


@contextmanager
def spooling(purpose: str, remedy: str) -> Iterator[Spool[Any]]:
    """`purpose` and `remedy` complete the message for a full disk."""
    with tempfile.TemporaryFile() as file:  # it has no name, so only what this process wrote is unpickled
        try:
            yield Spool(file, purpose, remedy)
        finally:
            with suppress(OSError):  # on a full disk this fails too, and would hide the message that says so
                file.close()
