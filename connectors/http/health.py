from .metrics import Health

__all__ = ["Health"]
