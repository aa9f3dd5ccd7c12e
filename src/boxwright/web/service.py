"""Starting and stopping the two servers: the station's, and the one for reviewing alone."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from boxwright.errors import BoxwrightError, InputError
from boxwright.extras import require
from boxwright.records.history import History
from boxwright.records.selection import Selection
from boxwright.station.service_tables import HttpTable
from boxwright.station.words import FILE_NAME as WORDS_FILE
from boxwright.station.words import Words
from boxwright.workers import Supervisor

if TYPE_CHECKING:
    from boxwright.station.station import StationCore
    from boxwright.web.access import Tokens

logger = logging.getLogger(__name__)

_PACKAGES = ("cryptography", "fastapi", "uvicorn", "prometheus_client", "python_multipart")


class WebService:
    """The HTTP server, as something that a station starts and stops.

    Attributes:
        url: the address of the operator's page, while that is being served.
        token_file: where the token for changing a recipe is, if the station has made its own.
    """

    def __init__(self, station: "StationCore", table: HttpTable) -> None:
        self.url: str | None = None
        self.token_file: Path | None = None
        self._station = station
        self._table = table
        self._stack = ExitStack()

    def start(self) -> None:
        """Listen, or raise and leave nothing open."""
        for package in _PACKAGES:
            require(package, "station")
        from boxwright.web.access import Tokens
        from boxwright.web.app import create_app
        from boxwright.web.server import WebServer, server_context
        from boxwright.web.shared import ReviewContext, StationContext

        station, table, folder = self._station, self._table, self._station.settings.folder
        if table.tokens:
            tokens = Tokens(table.tokens, folder, may_operate_without=False)
        else:
            tokens = self._own_token()
        tls = server_context(table, folder, station.settings.output)
        with ExitStack() as stack:
            shared = StationContext(station, table)
            stack.callback(shared.close)
            reviews = ReviewContext(shared.folder, shared.history)
            stack.callback(reviews.work_queue.close)
            stack.callback(station.subscribe(shared.metrics.count))
            events = shared.events
            stack.callback(station.subscribe(events.announce_result, events.announce_status))
            app = create_app(shared, reviews, table, tokens, self._words())
            self._server = WebServer(app, table, tls)
            self.url = self._server.start(station.supervisor)
            stack.callback(self._server.stop)
            # The server would otherwise wait for the streams, which never end by themselves.
            stack.callback(events.close)
            self._stack = stack.pop_all()

    def stop(self) -> None:
        """Answer the requests in hand, and stop listening."""
        self.url = None
        self._stack.close()

    def _words(self) -> Words:
        """A translation that cannot be used is no reason to stop a line."""
        path = self._station.settings.folder / WORDS_FILE
        try:
            words = Words.read(path) if path.exists() else Words.english()
        except (OSError, BoxwrightError) as error:
            cure = "The page is in English until the file is mended and the station started again"
            self._station.raise_alarm("words", str(error), cure, needs_reset=True)
            return Words.english()
        for mistake in words.mistakes:
            logger.warning("%s", mistake)
        return words

    def _own_token(self) -> "Tokens":
        """Without the token nobody can change a recipe, which is no reason to stop a line."""
        from boxwright.web.access import OWN_TOKEN_FILE, Tokens, own_token

        path = self._station.settings.output / OWN_TOKEN_FILE
        try:
            tokens = Tokens([own_token(path)], path.parent, may_operate_without=True)
        except (OSError, BoxwrightError) as error:
            logger.warning("No recipe can be changed over HTTP: %s", error)
            return Tokens([], path.parent, may_operate_without=True)
        self.token_file = path
        return tokens


@contextmanager
def serving_review(
    selection: Selection, images: Path | None, port: int, words: Words | None = None
) -> Iterator[str]:
    """Yield the page's address, which only this computer can reach. Later records join in."""
    for package in _PACKAGES:
        require(package, "station")
    from boxwright.web.app import create_review_app
    from boxwright.web.server import WebServer
    from boxwright.web.shared import ReviewContext

    folder, table = selection.folder, HttpTable(port=port)
    with ExitStack() as stack:
        history = stack.enter_context(History(folder))
        reviews = ReviewContext(folder, history, images, selection.query)
        stack.callback(reviews.work_queue.close)
        reviews.marks.latest()  # A damaged file is reported now, and not only on the page.
        server = WebServer(create_review_app(reviews, table, words or Words.english()), table)
        try:
            url = server.start(Supervisor())
        except InputError:
            raise InputError(f"port {port} cannot be used. Choose another `port`") from None
        stack.callback(server.stop)
        yield url
