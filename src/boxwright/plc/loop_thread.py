"""An asyncio loop on a thread of its own, for a server whose library needs one."""

import asyncio
import ctypes
import os
import socket
import sys
from collections.abc import Coroutine
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar

from boxwright.errors import BoxwrightError, InputError
from boxwright.station.event_loop import new_event_loop
from boxwright.workers import Supervisor

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.1


class LoopThread:
    """An event loop that runs until `close`. A PLC depends on it, so its death stops the line."""

    def __init__(self, supervisor: Supervisor, title: str) -> None:
        self.loop = new_event_loop()
        self._is_closing = False
        self._worker = supervisor.start(title, self._run_until_closed)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run the coroutine on the loop, and wait for its result."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self.loop)
        while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
            if self._worker.trouble is not None:
                coroutine.close()
                raise BoxwrightError(self._worker.trouble)
        return future.result()

    def close(self) -> None:
        """Cancel what still runs, and end the thread."""
        self._is_closing = True
        with suppress(RuntimeError):  # The thread has died, and closed the loop.
            self.loop.call_soon_threadsafe(self.loop.stop)
        self._worker.join()

    def _run_until_closed(self) -> None:
        try:
            self.loop.run_forever()
        finally:
            # Also after a death, so that no client waits on a connection that nobody serves.
            self.loop.run_until_complete(self._cancel_tasks())
            self.loop.close()
        if not self._is_closing:
            raise BoxwrightError("its event loop was stopped")

    async def _cancel_tasks(self) -> None:
        # A task may start another as it is cancelled.
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await self.loop.shutdown_default_executor()


def host_and_port(host: str, port: int) -> str:
    """Return an address as clients write it.

    >>> host_and_port("127.0.0.1", 5020), host_and_port("::1", 5020)
    ('127.0.0.1:5020', '[::1]:5020')
    """
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def cannot_listen(table: str, host: str, port: int, error: OSError) -> InputError:
    """Return the error for a server that cannot open its port."""
    is_plain = error.errno is not None and not isinstance(error, socket.gaierror)
    cause = _words_for(error.errno or 0) if is_plain else str(error)
    return InputError(
        f"[{table}] cannot listen on {host_and_port(host, port)}: {cause}. "
        "Choose another host or port, or stop the program that uses it"
    )


def _words_for(socket_error: int) -> str:
    if sys.platform == "win32":  # Its sockets' errors are unknown to the C library.
        return ctypes.FormatError(socket_error).rstrip(".")
    return os.strerror(socket_error)
