"""The shipped presets, read as `--preset` reads them."""

from stream_ocsvm_connectors.pipeline.settings import Settings

from stream_ocsvm import Monitor


def monitor_for(preset: str | None, **settings: object) -> Monitor:
    return Monitor(Settings.checked(preset=preset, **settings).for_monitor())
