"""Fetches an exporter's page, within a limit of time and of size."""

import os
import threading
import time
from concurrent.futures import Future
from urllib.parse import unquote

import urllib3
from urllib3 import exceptions

from stream_ocsvm import SettingsError, __version__

MAX_REPLY = 1 << 25  # bytes, once unpacked
READ_SIZE = 1 << 16

# With no retry: the next scrape is the retry.
_REDIRECTS = urllib3.Retry(
    total=None, connect=0, read=0, other=0, status=0, redirect=3, respect_retry_after_header=False
)
_HEADERS = {
    "Accept": "text/plain;version=0.0.4,application/openmetrics-text;q=0.5,*/*;q=0.1",
    "Accept-Encoding": "gzip",
    "User-Agent": f"stream-ocsvm/{__version__}",
}
_REMEDIES = {401: "; check the credentials", 403: "; check the credentials", 404: "; the path is usually /metrics"}


class ScrapeFailure(Exception):
    """Its text is safe to show: it quotes neither the address nor the reply."""


def _parsed(url: str) -> urllib3.util.Url:
    try:
        address = urllib3.util.parse_url(url.strip())
    except exceptions.LocationParseError:
        address = urllib3.util.Url()
    # A "/", "?" or "#" in a password ends the host early, and would make the rest look like a path.
    is_cut_short = address.auth is None and "@" in (address.path or "") + (address.fragment or "")
    if address.scheme not in ("http", "https") or not address.host or is_cut_short:
        raise SettingsError(
            "--scrape needs an address such as http://localhost:9100/metrics. "
            "In a user name or password, write / ? # @ as %2F %3F %23 %40."
        )
    return address


def _reason(error: BaseException) -> str:
    """urllib3's own messages may quote the URL, and so a token in its query."""
    if isinstance(error, exceptions.MaxRetryError) and error.reason:
        return _reason(error.reason)
    if isinstance(error, exceptions.NameResolutionError):
        return "the host's name is unknown"
    if isinstance(error, exceptions.NewConnectionError):
        number = getattr(error.__cause__, "errno", None)
        return os.strerror(number).lower() if number else "no connection"
    if isinstance(error, exceptions.SSLError):
        fault = error.args[0] if error.args else None
        return f"TLS failed ({getattr(fault, 'verify_message', None) or getattr(fault, 'reason', 'no reason given')})"
    if isinstance(error, exceptions.ResponseError):
        return "it redirects too often"
    return "its reply is cut short or malformed"


class Target:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        address = _parsed(url)
        self.name = address._replace(auth=None, query=None, fragment=None).url
        self.timeout = timeout
        self.too_slow = f"no whole reply within {timeout:g} s"
        self._url = address._replace(auth=None).url
        self._headers = dict(_HEADERS)
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        elif address.auth:
            self._headers |= urllib3.make_headers(basic_auth=unquote(address.auth), basic_auth_encoding="utf-8")

    def fetch(self) -> Future[bytes]:
        """Work in a thread that may be abandoned, since a socket's time-out covers one read, and no name look-up."""
        reply: Future[bytes] = Future()

        def work() -> None:
            try:
                reply.set_result(self._get())
            except ScrapeFailure as failure:
                reply.set_exception(failure)
            except (exceptions.HTTPError, OSError, ValueError) as error:
                reply.set_exception(ScrapeFailure(self.too_slow if time.monotonic() >= deadline else _reason(error)))

        deadline = time.monotonic() + self.timeout
        threading.Thread(target=work, name="scrape", daemon=True).start()
        return reply

    def _get(self) -> bytes:
        deadline, body = time.monotonic() + self.timeout, bytearray()
        with (
            urllib3.PoolManager(timeout=self.timeout, retries=_REDIRECTS) as pool,
            pool.request("GET", self._url, headers=self._headers, preload_content=False) as response,
        ):
            if response.status != 200:
                raise ScrapeFailure(f"HTTP status {response.status}{_REMEDIES.get(response.status, '')}")
            while part := response.read1(READ_SIZE, decode_content=True):
                body += part
                if len(body) > MAX_REPLY:
                    raise ScrapeFailure(f"its reply is larger than the limit of {MAX_REPLY >> 20} MiB")
                if time.monotonic() > deadline:
                    raise ScrapeFailure(self.too_slow)
        return bytes(body)
