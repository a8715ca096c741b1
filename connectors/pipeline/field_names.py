from .checks import PATIENCE, NameCheck

__all__ = ["PATIENCE", "NameCheck"]
