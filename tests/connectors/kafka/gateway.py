"""Stands before a test broker, to add what it lacks: TLS, a SASL password, and a request that never arrives."""

import socket
import socketserver
import struct
import threading
from contextlib import suppress

PRODUCE, METADATA, OFFSET_COMMIT, FIND_COORDINATOR, SASL_HANDSHAKE, API_VERSIONS, END_TXN, SASL_AUTHENTICATE = (
    0, 3, 8, 10, 17, 18, 26, 36,
)  # fmt: skip
SASL_AUTHENTICATION_FAILED = 58


def _frame(stream):
    if len(size := stream.read(4)) < 4:
        raise ConnectionError
    return stream.read(int.from_bytes(size))


def _authentication_answer(version, error):
    if version >= 2:
        return struct.pack(">BhBBqB", 0, error, 0, 1, 0, 0)
    return struct.pack(">hhi", error, -1, 0) + bytes(8 * version)


class Gateway(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, broker, tls=None, login=None):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.withhold = lambda api, request: False
        self.has_withheld = threading.Event()
        self._broker, self._tls, self._login = broker, tls, login
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._broker.port)) as broker:
            client = self._tls.wrap_socket(client, server_side=True) if self._tls else client
            with client, client.makefile("rb") as requests, broker.makefile("rb") as answers:
                self._relay(client, requests, broker, answers)

    def _relay(self, client, requests, broker, answers):
        is_trusted = self._login is None
        while True:
            request = _frame(requests)
            api, version = struct.unpack_from(">hh", request)
            if api == SASL_HANDSHAKE:
                answer = request[4:8] + struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
            elif api == SASL_AUTHENTICATE:
                is_trusted = request.rstrip(b"\0").endswith("\0".join(("", *self._login)).encode())
                answer = request[4:8] + _authentication_answer(version, 0 if is_trusted else SASL_AUTHENTICATION_FAILED)
            elif not is_trusted and api != API_VERSIONS:
                return
            elif self.withhold(api, request):
                self.has_withheld.set()
                requests.read()
                return
            else:
                broker.sendall(len(request).to_bytes(4) + request)
                answer = _frame(answers)
            if api in (METADATA, FIND_COORDINATOR):  # advertise the gateway in the broker's place
                theirs, ours = (b"127.0.0.1" + port.to_bytes(4) for port in (self._broker.port, self.server_address[1]))
                answer = answer.replace(theirs, ours)
            client.sendall(len(answer).to_bytes(4) + answer)
