"""The asyncio loop on which each of the station's servers runs."""

import asyncio
import selectors
import sys
import time

# Python for Windows gives `select` room for no more.
_SOCKETS_PER_SELECT = 512
_POLL_SECONDS = 0.002


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Return a loop whose ports stay open whatever clients do.

    Windows' usual loop closes a port for good when a connection is reset before it is accepted.
    """
    if sys.platform == "win32":
        return asyncio.SelectorEventLoop(UnlimitedSelector())
    return asyncio.new_event_loop()


class UnlimitedSelector(selectors.SelectSelector):
    """Asks about too many sockets in several calls. Raising instead would end the server."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if len(self.get_map()) <= _SOCKETS_PER_SELECT:
            return super().select(timeout)
        keys, ready = list(self.get_map().values()), []
        for start in range(0, len(keys), _SOCKETS_PER_SELECT):
            with selectors.SelectSelector() as some:
                for key in keys[start : start + _SOCKETS_PER_SELECT]:
                    some.register(key.fileobj, key.events, key.data)
                ready += some.select(0)
        if not ready and timeout != 0:
            time.sleep(_POLL_SECONDS)
        return ready
