"""One address that pages are posted to. Its URL and token may be secret, so nothing that leaves here holds them."""

import base64
import hashlib
import threading
from http import HTTPStatus
from http.client import responses
from pathlib import Path
from queue import Empty, SimpleQueue
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from pydantic import SecretStr
from urllib3 import exceptions

from stream_ocsvm import SettingsError, __version__

from .courier import Failure
from .settings import PagingSettings

TIMEOUT_SECONDS = 10.0
LONGEST_RETRY_AFTER = 3600.0

_ALERTS_PATH = "/api/v2/alerts"
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The library's own messages repeat the URL. Subclasses come first.
_CAUSES = {
    exceptions.NameResolutionError: "its host name is unknown",
    exceptions.NewConnectionError: "it does not accept connections",
    exceptions.TimeoutError: f"it did not answer within {TIMEOUT_SECONDS:.0f} s",
    exceptions.SSLError: "TLS failed; if its certificate is your own, name the authority's file in SSL_CERT_FILE",
    exceptions.ProxyError: "the proxy cannot reach it",
    exceptions.HTTPError: "the connection broke",
}


class Token:
    """A file is read for each request, so that its token can be replaced while the process runs."""

    def __init__(self, setting: str, value: SecretStr | None, file: Path | None) -> None:
        self._setting, self._value, self._file = setting, value, file
        self.read()

    def read(self) -> str | None:
        token = self._value.get_secret_value() if self._value else None
        if self._file:
            try:
                token = self._file.expanduser().read_text(encoding="utf-8-sig", errors="replace")
            except OSError as error:
                raise SettingsError(f"Cannot read {self._setting}_file, {self._file}: {error.strerror}.") from None
        if token is None:
            return None
        if not ((token := token.strip()) and token.isascii() and token.isprintable()):
            raise SettingsError(f"{self._setting} must be one line of ASCII text.")
        return token


def _pool(scheme: str, host: str) -> urllib3.PoolManager:
    proxy = getproxies().get(scheme)
    if not proxy or host in _LOOPBACK or proxy_bypass(host):
        return urllib3.PoolManager()
    try:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
        return urllib3.ProxyManager(address.url, proxy_headers=headers)
    except exceptions.HTTPError:
        raise SettingsError(f"{scheme.upper()}_PROXY must be the URL of an HTTP proxy.") from None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return min(urllib3.Retry().get_retry_after(response) or 0.0, LONGEST_RETRY_AFTER)
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return 0.0


class Receiver:
    def __init__(self, name: str, url: str, token: Token) -> None:
        parts = urlsplit(url)
        self.name = name
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        # Long enough to tell receivers apart in stored state, and too short to give a URL away.
        self.digest = hashlib.blake2b(self._url.encode(), digest_size=3).hexdigest()
        self._token, self._pool = token, _pool(parts.scheme, parts.hostname or "")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"stream-ocsvm/{__version__}"}
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"

    def post(self, body: bytes, headers: dict[str, str]) -> Failure | None:
        """A socket's time limit covers one read, so a reply that trickles is left to a thread of its own."""
        results: SimpleQueue[Failure | None] = SimpleQueue()
        threading.Thread(target=lambda: results.put(self._post(body, headers)), name=self.name, daemon=True).start()
        try:
            return results.get(timeout=TIMEOUT_SECONDS)
        except Empty:
            return Failure(_CAUSES[exceptions.TimeoutError])

    def _post(self, body: bytes, headers: dict[str, str]) -> Failure | None:
        """Redirects are not followed, since they would take the token elsewhere."""
        try:
            bearer = {"Authorization": f"Bearer {token}"} if (token := self._token.read()) else {}
            response = self._pool.request(
                "POST",
                self._url,
                body=body,
                headers=self._headers | bearer | headers,
                timeout=TIMEOUT_SECONDS,
                retries=False,
                redirect=False,
                preload_content=False,  # a reply may be endless, or repeat a secret
            )
        except SettingsError as error:
            return Failure(str(error).rstrip("."))
        except exceptions.HTTPError as error:
            return Failure(next(cause for kind, cause in _CAUSES.items() if isinstance(error, kind)))
        response.close()
        response.release_conn()
        if 200 <= (status := response.status) < 300:
            return None
        cause = f"it answered {status} {responses.get(status, '')}".rstrip()
        return Failure(cause, status < 500 and status not in _WORTH_RETRYING, _retry_after(response))


def _alerts_url(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH).geturl()


def alertmanagers(settings: PagingSettings) -> list[Receiver]:
    token = Token("alertmanager_token", settings.alertmanager_token, settings.alertmanager_token_file)
    receivers: dict[str, Receiver] = {}
    for url in dict.fromkeys(_alerts_url(url.get_secret_value()) for url in settings.alertmanager):
        name = f"alertmanager {urlsplit(url).netloc.rpartition('@')[2]}"
        name += f" ({len(receivers) + 1})" * (name in receivers)
        receivers[name] = Receiver(name, url, token)
    return list(receivers.values())


def webhooks(settings: PagingSettings) -> list[Receiver]:
    """They go by number, since even a hook's host name can be the secret."""
    token = Token("webhook_token", settings.webhook_token, settings.webhook_token_file)
    urls = dict.fromkeys(url.get_secret_value() for url in settings.webhook)
    return [Receiver(f"webhook {number}", url, token) for number, url in enumerate(urls, 1)]
