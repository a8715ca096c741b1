"""What the daemon logs in with: certificates, AWS keys, and OAUTHBEARER tokens from a file or an identity provider."""

import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

import msgspec
from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_ocsvm import SettingsError

from ..http.client import Client, NoReply, tls_context

TIMEOUT_SECONDS, LARGEST_ANSWER = 5, 1 << 20
RENEW_AFTER = 0.5  # of a token's life; the client logs in again at about 0.9 of what is left of it


def require_usable(options: dict[str, Any]) -> None:
    """Try them before connecting. The client would report bad ones as a time-out, or prompt for a password."""
    if options.keys() & {"ssl_cafile", "ssl_certfile"}:
        try:
            authority, certificate, key = map(options.get, ("ssl_cafile", "ssl_certfile", "ssl_keyfile"))
            tls_context(authority, certificate, key, options.get("ssl_password", ""))
        except SettingsError as error:
            raise SettingsError(f"{error} See kafka.ssl_cafile, ssl_certfile, ssl_keyfile and ssl_password.") from None
    if options.get("sasl_mechanism") == "AWS_MSK_IAM":
        _try_aws()


def _try_aws() -> None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise SettingsError("AWS_MSK_IAM needs botocore. Install it with: pip install 'stream-ocsvm[aws]'") from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise SettingsError("AWS_MSK_IAM needs the cluster's region. Set AWS_DEFAULT_REGION.")
        if session.get_credentials() is None:
            raise SettingsError("AWS_MSK_IAM found no credentials. Give the daemon a role, AWS_PROFILE or keys.")
    except BotoCoreError as error:
        raise SettingsError(f"AWS_MSK_IAM cannot use the AWS configuration: {error}.") from None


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
        self._client = Client(
            url,
            login=(quote_plus(login[0]), quote_plus(login[1])),  # as RFC 6749 asks
            headers={"Content-Type": "application/x-www-form-urlencoded"},
            tls=tls_context(cafile) if cafile else None,
            timeout=TIMEOUT_SECONDS,
            largest_reply=LARGEST_ANSWER,
        )
        self._form = urlencode({"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})).encode()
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
            answer = self._client.start("POST", body=self._form).result()
        except NoReply as failure:
            raise errors.KafkaConnectionError(f"no answer from kafka.sasl_token_url: {failure}") from None
        if answer.is_worth_retrying:
            raise errors.KafkaConnectionError(f"kafka.sasl_token_url answered {answer.status}")
        try:
            return msgspec.json.decode(answer.body, type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise TokenRefused(f"kafka.sasl_token_url answered {answer.status}, without a token") from None
