"""Tokens for SASL/OAUTHBEARER: from a file, or from an identity provider by the client credentials grant."""

import threading
import time
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec
import urllib3
from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

TIMEOUT_SECONDS, LARGEST_ANSWER = 5, 1 << 20
RENEW_AFTER = 0.5  # of a token's life; the client logs in again at about 0.9 of what is left of it


class TokenRefused(errors.KafkaError):  # type: ignore[misc]
    """Asking again will not help."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, extensions: dict[str, str]) -> None:
        self._extensions = extensions

    def extensions(self) -> dict[str, str]:
        return self._extensions


class TokenFile(_Tokens):
    """Read at each login, since whatever writes the file also renews the token."""

    def __init__(self, path: Path, extensions: dict[str, str]) -> None:
        super().__init__(extensions)
        self._path = path

    def token(self) -> str:
        try:
            return self._path.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeDecodeError):
            raise TokenRefused(f"cannot read {self._path} as UTF-8 text") from None


class TokenEndpoint(_Tokens):
    def __init__(
        self, url: str, login: tuple[str, str], scope: str | None, cafile: Path | None, extensions: dict[str, str]
    ) -> None:
        super().__init__(extensions)
        self._url = url
        self._http = urllib3.PoolManager(ca_certs=cafile and str(cafile), retries=False, timeout=TIMEOUT_SECONDS)
        self._headers = urllib3.make_headers(basic_auth=":".join(map(quote_plus, login)))
        self._headers["Content-Type"] = "application/x-www-form-urlencoded"
        self._form = urlencode({"grant_type": "client_credentials"} | ({"scope": scope} if scope else {}))
        self._lock = threading.Lock()  # each client logs in from a thread of its own
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        with self._lock:
            if time.time() >= self._renew_at:
                grant = self._request()
                self._token, self._renew_at = grant.access_token, time.time() + RENEW_AFTER * grant.expires_in
            return self._token

    def _request(self) -> _Grant:
        try:
            with self._http.request(
                "POST", self._url, self._form, headers=self._headers, preload_content=False
            ) as answer:
                body = answer.read(LARGEST_ANSWER)
        except urllib3.exceptions.HTTPError as error:
            raise errors.KafkaConnectionError(f"no answer from kafka.sasl_token_url: {error}") from None
        if answer.status >= 500 or answer.status == 429:
            raise errors.KafkaConnectionError(f"kafka.sasl_token_url answered {answer.status}")
        try:
            return msgspec.json.decode(body, type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise TokenRefused(f"kafka.sasl_token_url answered {answer.status}, without a token") from None
