"""The HTTP client. Each request has a limit of time and of size, and no error repeats a URL, a header or a reply.

It never tries again by itself: a caller knows what a failure means, and waits by a `Backoff`.
"""

import base64
import os
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from http import HTTPStatus
from http.client import responses
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from pydantic import SecretStr
from urllib3 import exceptions

from stream_ocsvm import SettingsError, __version__

from .settings import is_loopback

LONGEST_RETRY_AFTER = 3600.0

_READ_SIZE = 1 << 16
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


class NoReply(Exception):
    """No whole reply came. The text is a clause that is safe to show, such as "its host name is unknown"."""


class TlsFailure(NoReply):
    """The caller knows which of its settings name the certificates."""


class ReplyTooLarge(NoReply):
    """Asking for less may help."""


class Reply(NamedTuple):
    status: int
    body: bytes  # unpacked
    retry_after: float  # the seconds that the server asks for, or 0

    @property
    def is_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_worth_retrying(self) -> bool:
        return self.status >= 500 or self.status in _WORTH_RETRYING

    @property
    def complaint(self) -> str:
        """A clause like those of `NoReply`."""
        return f"it answered {self.status} {responses.get(self.status, '')}".rstrip()


class Token:
    """A bearer token. A file is read for each request, so that its token can be replaced while the process runs."""

    def __init__(self, setting: str, value: SecretStr | None, file: Path | None = None) -> None:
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


def tls_context(
    authority: Path | None, certificate: Path | None = None, key: Path | None = None, password: str = ""
) -> ssl.SSLContext:
    """Trust `authority` in place of the system's, and show `certificate` to servers that ask for one."""
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise SettingsError(f"Cannot trust {authority}: {error.strerror}. Give a file of PEM certificates.") from None
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password)  # given None, OpenSSL would prompt
        except OSError as error:
            raise SettingsError(
                f"Cannot use the certificate {certificate}: {error.strerror}. Check that it and its key are PEM and "
                "belong together, and the key's password."
            ) from None
    return context


class Call:
    """A request under way, in a thread that may be abandoned: a socket's time-out covers one read, and no look-up."""

    def __init__(self, exchange: Callable[[float], Reply], timeout: float) -> None:
        self._deadline = time.monotonic() + timeout
        self._too_slow = f"it did not answer within {timeout:g} s"
        self._reply: Future[Reply] = Future()
        threading.Thread(target=self._run, args=(exchange,), name="request", daemon=True).start()

    def _run(self, exchange: Callable[[float], Reply]) -> None:
        try:
            self._reply.set_result(exchange(self._deadline))
        except NoReply as failure:
            self._reply.set_exception(failure)
        except (exceptions.HTTPError, OSError, ValueError) as error:
            is_late = time.monotonic() >= self._deadline
            self._reply.set_exception(NoReply(self._too_slow) if is_late else _explained(error))

    def is_over(self, patience: float = 0.0) -> bool:
        """Wait at most this many seconds, and tell whether `result` would return at once."""
        left = self._deadline - time.monotonic()
        return bool(wait([self._reply], max(min(patience, left), 0)).done) or left <= patience

    def result(self) -> Reply:
        """Return the reply, whatever its status, or raise `NoReply`."""
        try:
            return self._reply.result(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            raise NoReply(self._too_slow) from None


class Client:
    """One service, at a URL that has passed `is_web_address`. Any thread may use it.

    A `token` goes before a `login`, and that before a user and password in the URL. `timeout` covers a whole request,
    and `largest_reply` counts unpacked bytes. Neither credentials nor `headers` follow a redirect to another host.
    """

    def __init__(
        self,
        url: str,
        *,
        token: Token | None = None,
        login: tuple[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        tls: ssl.SSLContext | None = None,
        timeout: float = 10.0,
        largest_reply: int = 32 << 20,
        redirects: int = 0,
        obeys_proxy_variables: bool = False,
    ) -> None:
        parts = urlsplit(url)
        self._address = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
        self.name = self._address._replace(query="").geturl()  # a token may be in the query
        self._token, self._timeout, self._largest_reply = token, timeout, largest_reply
        self._headers = {
            "User-Agent": f"stream-ocsvm/{__version__}",
            "Accept-Encoding": "gzip",
            "Connection": "close",  # requests are rare, and a kept connection may have died unnoticed
            **(headers or {}),
        }
        if not login and parts.username is not None:
            login = unquote(parts.username), unquote(parts.password or "")
        if login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
        private = ["Authorization", *(name for name in headers or () if name != "Accept")]
        self._redirects = redirects > 0 and urllib3.Retry(
            None, connect=0, read=0, other=0, status=0, redirect=redirects,
            respect_retry_after_header=False, remove_headers_on_redirect=private,
        )  # fmt: skip
        if parts.scheme == "https":
            tls = tls or ssl.create_default_context()  # once, since reading the system's authorities is slow
        self._pool = _pool(_proxy_for(url) if obeys_proxy_variables else None, tls)

    def start(
        self,
        method: str,
        path: str = "",
        *,
        query: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        reads_body: bool = True,
    ) -> Call:
        """`path` and `query` are added to the URL's own."""
        url = self._address._replace(
            path=f"{self._address.path.rstrip('/')}/{path.lstrip('/')}" if path else self._address.path,
            query="&".join(filter(None, (self._address.query, urlencode(query)))),
        ).geturl()

        def exchange(deadline: float) -> Reply:
            response = self._pool.urlopen(
                method,
                url,
                body=body,
                headers=self._headers | self._bearer() | dict(headers or {}),
                timeout=self._timeout,
                retries=self._redirects,
                redirect=bool(self._redirects),
                preload_content=False,
            )
            try:
                content = self._read(response, deadline) if reads_body else b""
                return Reply(response.status, content, _retry_after(response))
            finally:
                response.close()
                response.release_conn()

        return Call(exchange, self._timeout)

    def get(self, path: str = "", query: Mapping[str, str] | Sequence[tuple[str, str]] = ()) -> Reply:
        return self.start("GET", path, query=query).result()

    def _bearer(self) -> dict[str, str]:
        try:
            token = self._token and self._token.read()
        except SettingsError as error:
            raise NoReply(str(error).rstrip(".")) from None
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
        body = bytearray()
        while part := response.read1(_READ_SIZE, decode_content=True):
            body += part
            if len(body) > self._largest_reply:
                raise ReplyTooLarge(f"its reply is larger than the limit of {self._largest_reply / 2**20:g} MiB")
            if time.monotonic() > deadline:
                raise TimeoutError
        return bytes(body)


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or is_loopback(url) or proxy_bypass(parts.hostname or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _pool(proxy: str | None, tls: ssl.SSLContext | None) -> urllib3.PoolManager:
    checks_name = False if tls and not tls.check_hostname else None
    if not proxy:
        return urllib3.PoolManager(ssl_context=tls, assert_hostname=checks_name)
    try:
        address = urllib3.util.parse_url(proxy)
        headers = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
        return urllib3.ProxyManager(address.url, proxy_headers=headers, ssl_context=tls, assert_hostname=checks_name)
    except exceptions.HTTPError:
        raise SettingsError("HTTP_PROXY and HTTPS_PROXY must be the URL of an HTTP proxy.") from None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return min(urllib3.Retry().get_retry_after(response) or 0.0, LONGEST_RETRY_AFTER)
    except (exceptions.InvalidHeader, ValueError, OverflowError):
        return 0.0


def _explained(error: BaseException) -> NoReply:
    """urllib3's own messages quote the URL."""
    if isinstance(error, exceptions.MaxRetryError) and error.reason:
        return _explained(error.reason)
    if isinstance(error, exceptions.NameResolutionError):
        return NoReply("its host name is unknown")
    if isinstance(error, exceptions.NewConnectionError):
        number = getattr(error.__cause__, "errno", None)
        return NoReply("it does not accept connections" + (f" ({os.strerror(number).lower()})" if number else ""))
    if isinstance(error, exceptions.SSLError):
        fault = error.args[0] if error.args else None
        reason = getattr(fault, "verify_message", None) or getattr(fault, "reason", None) or "no reason given"
        return TlsFailure(f"TLS failed ({reason})")
    if isinstance(error, exceptions.ProxyError):
        return NoReply("the proxy cannot reach it")
    if isinstance(error, exceptions.ResponseError):
        return NoReply("it redirects too often")
    return NoReply("its reply is cut short or malformed")
