"""A TCP relay that delays, cuts, drops and repeats replies, and holds requests back."""

import contextlib
import random
import socket
import threading
import time
from collections import Counter

FAULTS = (
    "delayed reply",
    "late reply",
    "dropped reply",
    "cut and closed",
    "cut and silent",
    "trickled reply",
    "repeated reply",
    "late request",
)


class Relay:
    """Listens on `port` and passes each request to `target`, one at a time on a connection.

    Args:
        target: the server's port on loopback. It may be changed.
        timeout: the client's. A late message comes after it, and a delayed one before.
        chance: that of a fault, for each request.

    Attributes:
        injected: how often each fault has happened.
        next_faults: faults for the next requests, in the place of chance.
        tamper: may change each reply. It is given the request too.
    """

    def __init__(self, target, timeout, chance=0.0, seed=0):
        self.target, self.chance, self._timeout = target, chance, timeout
        self.injected, self.next_faults, self.connections = Counter(), [], 0
        self.tamper = lambda request, reply: reply
        self._random = random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = {self._listener}
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()  # Each other socket is closed by the thread that waits on it.

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            self._sockets |= {client, server}
            server.connect(("127.0.0.1", self.target))
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            earlier = []
            while request := client.recv(4096):
                fault = self._next_fault()
                if fault == "late request":
                    time.sleep(self._random.uniform(1.1, 2) * self._timeout)
                server.sendall(request)
                reply = server.recv(4096)
                if not reply or not self._pass_on(
                    self.tamper(request, reply), client, fault, earlier
                ):
                    break
                earlier = [*earlier[-5:], reply]
        self._sockets -= {client, server}

    def _next_fault(self):
        if self.next_faults:
            fault = self.next_faults.pop(0)
        elif self._random.random() < self.chance:
            fault = self._random.choice(FAULTS)
        else:
            return None
        self.injected[fault] += 1
        return fault

    def _pass_on(self, reply, client, fault, earlier):
        """Return whether the connection goes on."""
        if fault in ("delayed reply", "late reply"):
            times = (0.1, 0.9) if fault == "delayed reply" else (1.1, 2)
            time.sleep(self._random.uniform(*times) * self._timeout)
        if fault == "repeated reply" and earlier:
            client.sendall(self._random.choice(earlier))
        if fault in ("cut and closed", "cut and silent"):
            client.sendall(reply[: self._random.randrange(1, len(reply))])
        elif fault == "trickled reply":  # No single wait is long enough for a socket's timeout.
            for byte in reply:
                client.sendall(bytes([byte]))
                time.sleep(self._timeout / 2)
        elif fault != "dropped reply":
            client.sendall(reply)
        return fault != "cut and closed"
