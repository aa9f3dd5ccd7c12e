from contextlib import ExitStack

import pytest
from web_bench import served


@pytest.fixture
def serve(tmp_path):
    """Starts a station, and returns a client of it."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            served(tmp_path, *arguments, **options)
        )


@pytest.fixture
def client(serve):
    return serve()
