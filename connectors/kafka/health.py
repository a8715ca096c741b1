"""Liveness and readiness, and the HTTP server that shows them beside the metrics."""

import logging
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from .failures import DaemonError

log = logging.getLogger(__name__)

UNREADY_AFTER_SECONDS = 10
DEAD_AFTER_SECONDS = 600  # longer than any wait for the broker, so that an outage is no reason to restart


class Health:
    def __init__(self) -> None:
        self.report(["Starting"])

    def report(self, obstacles: list[str]) -> None:
        """Called on each turn of the main loop, with whatever stands in the way of readiness."""
        self._obstacles, self._reported_at = obstacles, time.monotonic()

    def _stall(self, limit: float) -> list[str]:
        seconds = time.monotonic() - self._reported_at
        return [f"No progress for {seconds:.0f} s"] if seconds > limit else []

    def against_liveness(self) -> list[str]:
        return self._stall(DEAD_AFTER_SECONDS)

    def against_readiness(self) -> list[str]:
        return self._obstacles + self._stall(UNREADY_AFTER_SECONDS)


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving(host: str, port: int, health: Health, registry: CollectorRegistry) -> Iterator[None]:
    metrics = make_wsgi_app(registry)
    probes = {"/healthz": health.against_liveness, "/readyz": health.against_readiness}

    def routes(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return metrics(request, respond)
        if path not in probes:
            status, lines = "404 Not Found", ["Try /metrics, /healthz or /readyz"]
        elif lines := probes[path]():
            status = "503 Service Unavailable"
        else:
            status, lines = "200 OK", ["ok"]
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{line}\n".encode() for line in lines]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            log.debug("An HTTP request failed.", exc_info=True)

    try:
        server = make_server(host, port, routes, Server, _QuietHandler)
    except OSError as error:
        raise DaemonError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. Change kafka.http_host or kafka.http_port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="http", daemon=True).start()
        log.info("Serving /metrics, /healthz and /readyz on %s:%d.", host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
