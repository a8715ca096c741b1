"""The container, built and read as docs/snapshots.md describes it."""

import hashlib

import msgspec

HEADER_SIZE = 44


def sealed(body, version=3):
    return b"SOCSVM\r\n" + version.to_bytes(4, "big") + hashlib.sha256(body).digest() + body


def content_of(path):
    return msgspec.msgpack.decode(path.read_bytes()[HEADER_SIZE:])
