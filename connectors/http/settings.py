"""The settings that turn the HTTP server on, and the checks of an address for the client."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from stream_ocsvm import SettingsError
from stream_ocsvm.config import OrNone


class HttpSettings(BaseModel):
    http_port: Annotated[Annotated[int, Field(ge=0, le=65535)] | None, OrNone] = Field(
        default=None, description="Serve /metrics, /series, /incidents and probes on this port; 0 takes a free one."
    )
    http_host: str = Field(default="127.0.0.1", description="Address to serve them on.")


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_usable and url.isprintable() and " " not in parts.netloc + parts.path


def is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "") if is_web_address(url) else ""
    return host in ("localhost", "::1", "0.0.0.0") or bool(re.fullmatch(r"127(\.\d+){3}", host))


def require_showable_address(url: str, setting: str, example: str) -> None:
    """For a URL whose host and path will be shown. A / ? or # in a password would pass its rest off as those."""
    if is_web_address(url):
        parts = urlsplit(url)
        if parts.username is not None or "@" not in parts.path + parts.fragment:
            return
    raise SettingsError(
        f"{setting} needs an address such as {example}. In a user name or password, write / ? # @ as %2F %3F %23 %40."
    )
