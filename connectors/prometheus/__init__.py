"""Inputs that are polled: exporters' pages, and queries to Prometheus or a server with the same API."""

from stream_ocsvm import SettingsError

from ..formats.inputs import Input
from ..formats.settings import InputSettings


def polled(settings: InputSettings, is_live: bool) -> Input:
    """The input that --scrape or --prometheus names. Unless it `is_live`, it ends where history does."""
    if settings.scrape and settings.prometheus:
        raise SettingsError("Both --scrape and --prometheus are given. Keep one.")
    if settings.format not in ("auto", "prometheus"):
        raise SettingsError(f"--scrape and --prometheus do not read {settings.format}. Leave out --format.")
    # Imported here, so that --help and a file do not wait for them.
    if settings.scrape:
        from .scraping import ScrapeInput

        return ScrapeInput(settings)
    from .querying import QueryInput

    return QueryInput(settings, is_live)
