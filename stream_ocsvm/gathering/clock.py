"""The time of a whole stream, which its keys move on by their own steps, so that one bad clock harms no other key."""

import math

from msgspec import Struct

from stream_ocsvm.engine.runtime.clock import advance


class KeyClock(Struct, array_like=True):
    latest_time: float = math.nan  # by its own clock
    late_run: int = 0
    position: float = 0.0  # where its own steps have taken it on the stream's clock
    heard_at: float = 0.0  # where the stream's clock stood then


class StreamClock(Struct, array_like=True):
    now: float = 0.0
    furthest_time: float = math.nan  # that any key has claimed

    def hear(self, key: KeyClock, time: float, longest_step: float) -> None:
        """Take in a key's time. When all keys pause, or one clock jumps, that counts for `longest_step` at most."""
        if not math.isfinite(time):
            return
        ahead = 0.0 if math.isnan(self.furthest_time) else min(time - self.furthest_time, longest_step)
        if math.isnan(key.latest_time):
            key.position, key.heard_at = self.now + max(ahead, -longest_step), self.now
        limit = max(self.now + max(ahead, 0.0), key.heard_at + longest_step)
        key.position = min(key.position + advance(key, time), limit)
        key.heard_at = self.now = max(self.now, key.position)
        if not time <= self.furthest_time:
            self.furthest_time = time
