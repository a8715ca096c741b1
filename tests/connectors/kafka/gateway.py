"""Stands between a daemon and one broker, so that a test can hold a request back or cut the daemon off."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

PRODUCE, FETCH, LIST_OFFSETS, METADATA, OFFSET_COMMIT, FIND_COORDINATOR, END_TXN = 0, 1, 2, 3, 8, 10, 26


def _frame(stream):
    if len(size := stream.read(4)) < 4:
        raise ConnectionError
    return stream.read(int.from_bytes(size))


def _encoded(host, port):
    return host.encode() + port.to_bytes(4)


class Gateway(socketserver.ThreadingTCPServer):
    """A request for which `withhold(api, request)` is true never arrives. `alter(api, answer)` may change an answer."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, broker):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.withhold = lambda api, request: False
        self.alter = lambda api, answer: answer
        self.has_withheld = threading.Event()
        host, port = broker.split(":")
        self._broker = host, int(port)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError),
            socket.create_connection(self._broker) as broker,
            client.makefile("rb") as requests,
            broker.makefile("rb") as answers,
        ):
            self._relay(client, requests, broker, answers)

    def _relay(self, client, requests, broker, answers):
        while True:
            request = _frame(requests)
            api = int.from_bytes(request[:2])
            if self.withhold(api, request):
                self.has_withheld.set()
                requests.read()
                return
            broker.sendall(len(request).to_bytes(4) + request)
            answer = self.alter(api, _frame(answers))
            if api in (METADATA, FIND_COORDINATOR):  # advertise the gateway in the broker's place
                answer = answer.replace(_encoded(*self._broker), _encoded(*self.server_address))
            client.sendall(len(answer).to_bytes(4) + answer)


@contextmanager
def first_connection_only(broker):
    """An address whose first connection reaches the broker byte for byte, so TLS works. Later ones get no answer."""

    def relay():
        with suppress(OSError), server.accept()[0] as client, socket.create_connection(broker.split(":")) as upstream:
            other_end = {client: upstream, upstream: client}
            while data := (sender := select.select(other_end, [], [])[0][0]).recv(65536):
                other_end[sender].sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=relay, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"
