from stream_ocsvm.engine.tasks import EXPLAIN, FIT, LEARN, MONITOR, MONITOR_ALL, SCORE

__all__ = ["EXPLAIN", "FIT", "LEARN", "MONITOR", "MONITOR_ALL", "SCORE"]
