from .checks import Origin

__all__ = ["Origin"]
