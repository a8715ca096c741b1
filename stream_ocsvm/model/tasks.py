"""What the engine can be asked to do with each row of a job."""

from stream_ocsvm.engine.svm.state import EXPLAIN, FIT, LEARN, MONITOR, SCORE

MONITOR_ALL = MONITOR
__all__ = ["EXPLAIN", "FIT", "LEARN", "MONITOR", "MONITOR_ALL", "SCORE"]
