"""The container that saved models come in: versioned, checksummed, and free of code.

8 bytes    "SOCSVM\\r\\n"
4 bytes    the format version, big-endian
32 bytes   SHA-256 of the rest
the rest   a MessagePack map, whose "kind" says what it holds
"""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from stream_ocsvm.errors import SettingsError, SettingsMismatch, SnapshotError

from .migrations import FORMAT_VERSION, Content, require_readable, upgraded

MAGIC = b"SOCSVM\r\n"
HEADER = struct.Struct(">8sI32s")


def can_hold(text: str) -> bool:
    """False for text with half a surrogate pair, which `json.loads` can produce but UTF-8 cannot spell."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def damage(origin: str, sign: str = "its checksum does not match") -> SnapshotError:
    return SnapshotError(f"{origin} is damaged: {sign}. Restore it from a backup, or move it away to start afresh.")


def header(checksum: bytes) -> bytes:
    return HEADER.pack(MAGIC, FORMAT_VERSION, checksum)


def read_header(data: bytes, origin: str) -> tuple[int, bytes]:
    """Return the format version and the checksum."""
    if not data.startswith(MAGIC) or len(data) < HEADER.size:
        raise SnapshotError(
            f"{origin} is not a stream-ocsvm snapshot, or its start is damaged. Check the path, or move the file away."
        )
    _, version, checksum = HEADER.unpack_from(data)
    require_readable(version, origin)
    if version < 1:
        raise damage(origin, "its format version is 0")
    return version, checksum


def encode(content: Content) -> bytes:
    body = msgspec.msgpack.encode(content)
    return header(hashlib.sha256(body).digest()) + body


def verified_version(data: bytes, origin: str) -> int:
    version, checksum = read_header(data, origin)
    if hashlib.sha256(memoryview(data)[HEADER.size :]).digest() != checksum:
        raise damage(origin)
    return version


@contextmanager
def decoding(data: bytes, origin: str) -> Iterator[Content]:
    """Yield a snapshot's content in the current format, and explain a failure to make sense of it.

    Code that finds content contradicting itself raises ValueError. Any other failure is a fault of ours.
    """
    version = verified_version(data, origin)
    try:
        content = msgspec.msgpack.decode(memoryview(data)[HEADER.size :], type=Content)
        yield upgraded(content | {"format": version}, origin)
    except (SnapshotError, SettingsMismatch):
        raise
    except (SettingsError, LookupError, TypeError, AttributeError) as error:
        raise SnapshotError(
            f"{origin} is intact, but this release cannot read it ({error!r}). Keep it as it is, go on with the "
            "release that wrote it, and report this as a bug."
        ) from error
    except (ValueError, OverflowError, msgspec.DecodeError) as error:
        raise damage(origin, repr(error)) from error
