"""Prometheus's HTTP API for range queries, which Mimir, Thanos and VictoriaMetrics serve too."""

from collections.abc import Generator
from contextlib import suppress
from urllib.parse import urlencode

import msgspec

from stream_ocsvm import InputError
from stream_ocsvm.config import durations

from ..formats.batch import Batch
from ..formats.settings import InputSettings
from ..formats.telemetry.queries import Answer, AnswerReader, Points
from ..http.client import Client, NoReply, Reply, ReplyTooLarge, TlsFailure, Token, tls_context
from ..http.settings import require_showable_address
from .targets import until_over

MOST_STEPS = 11_000  # in one request; Prometheus refuses more
MAX_REPLY = 64 << 20  # bytes, once unpacked
LONGEST_GET = 4000  # characters; proxies refuse long addresses, but some let only GET through

_GRACE = 1.1  # times the server's time-out, so that its own message comes first
_REMEDIES = {
    401: "check the credentials and --prometheus-tenant",
    403: "check the credentials and --prometheus-tenant",
    404: "give the address that /api/v1 follows, which for Mimir ends in /prometheus",
}


class Failure(Exception):
    """No answer came, and a later try may get one. The text is a clause that is safe to show."""


class Denied(Failure):
    """The address, the credentials or the certificates are wrong."""


class Refused(Failure):
    """The query cannot be run over this range: it is wrong, meets data that it cannot join, or passes a limit."""


class Api:
    def __init__(self, url: str, settings: InputSettings) -> None:
        require_showable_address(url, "--prometheus", "http://localhost:9090")
        self._timeout, tenant = durations.seconds(settings.query_timeout), settings.prometheus_tenant
        certificates = settings.prometheus_ca_file, settings.prometheus_cert_file, settings.prometheus_key_file
        self._client = Client(
            url,
            token=Token("prometheus_token", settings.prometheus_token, settings.prometheus_token_file),
            headers=dict.fromkeys(settings.prometheus_tenant_header, tenant.get_secret_value()) if tenant else None,
            tls=tls_context(*certificates) if any(certificates) else None,
            timeout=self._timeout * _GRACE,
            largest_reply=MAX_REPLY,
            redirects=3,
            obeys_proxy_variables=True,
        )
        self.name = self._client.name.rstrip("/")
        self.retry_after = 0.0  # seconds that the latest reply asked us to wait

    def link(self, expression: str) -> str:
        """To a chart of a query, as in the alerts of Prometheus's own rules."""
        return f"{self.name}/graph?{urlencode({'g0.expr': expression, 'g0.tab': 0})}"

    def query_range(
        self, expression: str, reader: AnswerReader, start: int, end: int, step: int
    ) -> Generator[Batch, None, tuple[Answer, Points]]:
        """Yield empty batches until the answer is there, or raise `Failure`. Times are in milliseconds."""
        seconds = {"start": start / 1000, "end": end / 1000, "step": step / 1000, "timeout": self._timeout}
        form = {"query": expression} | {name: f"{value:.3f}".removesuffix(".000") for name, value in seconds.items()}
        if len(body := urlencode(form)) <= LONGEST_GET:
            call = self._client.start("GET", "api/v1/query_range", query=form)
        else:
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            call = self._client.start("POST", "api/v1/query_range", body=body.encode(), headers=headers)
        yield from until_over(call)
        try:
            reply = call.result()
        except ReplyTooLarge as error:
            raise Refused(str(error)) from None
        except NoReply as error:
            raise (Denied if isinstance(error, TlsFailure) else Failure)(str(error)) from None
        self.retry_after = reply.retry_after
        answer = _decoded(reply)
        if not (reply.is_ok and answer.status == "success" and answer.data):
            raise _failure(reply, answer)
        try:
            points = reader.read(answer.data)
        except (ValueError, InputError):
            raise Failure("its answer is malformed") from None
        # A cache in front of the server may widen the range, and no step may be judged twice.
        first, last = points.times.searchsorted(((start - 0.5) / 1000, (end + 0.5) / 1000))
        return answer, points.taken(slice(first, last))


def _decoded(reply: Reply) -> Answer:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(reply.body, type=Answer)
    return Answer()


def _failure(reply: Reply, answer: Answer) -> Failure:
    """Only the API's own message is quoted. A proxy's page may repeat the request, credentials and all."""
    message = f"{answer.error:.500}".rstrip(".") or reply.complaint
    if reply.status in _REMEDIES:
        return Denied(f"{reply.complaint}; {_REMEDIES[reply.status]}")
    if reply.is_ok and not answer.error:
        return Denied(f"its reply is not an answer of Prometheus's API; {_REMEDIES[404]}")
    return Failure(message) if reply.is_worth_retrying else Refused(message)
