"""Windows' ways to ask a program to stop."""

import subprocess
import time
from contextlib import contextmanager

import pytest
from systems import (
    CLOSE,
    CTRL_BREAK,
    CTRL_C,
    LOGOFF,
    SHUTDOWN,
    is_running,
    on_windows,
    send_console_event,
)
from waiting import WAIT, wait_until

from boxwright.processes import start_python

pytestmark = on_windows

FINISHES = """
import time
from boxwright.cli.stopping import stop_on_signal
with stop_on_signal() as stop:
    print("started", flush=True)
    while not stop.wait(0.05):
        pass
    time.sleep(0.3)
print("tidied up")
"""
UNWINDS = """
import time
from boxwright.cli.stopping import unwind_on_signal
try:
    with unwind_on_signal():
        print("started", flush=True)
        while True:
            time.sleep(0.05)
except KeyboardInterrupt:
    print("tidied up")
"""


@contextmanager
def started(program):
    with start_python(program, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("program", [FINISHES, UNWINDS], ids=["finishes", "unwinds"])
@pytest.mark.parametrize("event", [CTRL_C, CTRL_BREAK, CLOSE, SHUTDOWN])
def test_each_request_lets_the_program_tidy_up(program, event):
    with started(program) as process:
        send_console_event(process.pid, event)
        assert process.communicate(timeout=WAIT / 2)[0].strip() == b"tidied up"


def test_a_service_goes_on_when_a_user_logs_off():
    with started(FINISHES) as process:
        send_console_event(process.pid, LOGOFF)
        time.sleep(1)
        assert process.poll() is None


def test_a_helper_that_hangs_ends_with_a_program_that_is_killed():
    program = """
import time
from boxwright.processes import start_python
print(start_python("import time; time.sleep(600)").pid, flush=True)
time.sleep(600)
"""
    with start_python(program, stdout=subprocess.PIPE) as process:
        helper = int(process.stdout.readline())
        assert is_running(helper)
        process.kill()
    wait_until(lambda: not is_running(helper))
