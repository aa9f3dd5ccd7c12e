"""Waiting for what another thread or process does, with a limit that a busy machine keeps."""

import time

WAIT = 60


def wait_until(condition, seconds=WAIT):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value
