"""A request to stop, at the worst moment."""

import subprocess
import sys


def test_a_signal_that_comes_while_the_event_is_being_waited_for_does_not_deadlock():
    program = """
import signal
from boxwright.cli.stopping import stop_on_signal

with stop_on_signal() as stop:
    with stop._cond:  # As within `stop.wait`.
        signal.raise_signal(signal.SIGINT)
    assert stop.wait(30)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
