"""What the library raises when the fault lies in what it was given.

A remedy names a setting in backticks, as `time` or `ignore=row_id`, so that a caller can respell it for its users.
"""


class StreamOcsvmError(ValueError):
    """The base of all errors below. The message names the place, the cause and the remedy."""


class SettingsError(StreamOcsvmError):
    """A parameter or setting is unknown or out of range."""


class InputError(StreamOcsvmError):
    """Records cannot be used as they are."""


class SnapshotError(StreamOcsvmError):
    """A saved model is damaged, too new, or of another kind."""


class SettingsMismatch(SettingsError):
    """Saved state was learned with settings that cannot be changed afterwards."""
