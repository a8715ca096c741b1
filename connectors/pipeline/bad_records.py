from .checks import BadRecord, BadRecords

__all__ = ["BadRecord", "BadRecords"]
