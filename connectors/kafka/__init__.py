"""The Kafka daemon. Read `member` for the loop, `checkpoint` for the commit order and `layout` for the stored state."""

from .control import deliver
from .daemon import run

__all__ = ["deliver", "run"]
