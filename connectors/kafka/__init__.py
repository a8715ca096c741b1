"""The Kafka daemon. Read `member` for the loop, `checkpoint` for the commit order and `layout` for the stored state."""

from .command import run

__all__ = ["run"]
