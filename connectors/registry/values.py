"""Turns the values that JSON lacks into ones that it has."""

import base64
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def from_bytes(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_decimal(unscaled: bytes, scale: int) -> float:
    # By way of text, which rounds once and takes no longer for an absurd scale.
    return float(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def from_epoch(microseconds: int) -> str | None:
    """ISO 8601 in UTC. As a number, a time would be watched like a measurement. None outside the years 1 to 9999."""
    try:
        return (_EPOCH + timedelta(microseconds=microseconds)).isoformat()
    except OverflowError:
        return None
