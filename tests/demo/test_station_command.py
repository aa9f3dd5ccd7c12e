import json
import os
import signal
import subprocess
import sys

import pytest
from waiting import WAIT, wait_until


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
def test_the_demo_runs_until_its_terminal_closes_and_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "boxwright", "station", "--demo", "--port", "0", "--json"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # Tests may run in nohup.
    ) as demo:
        try:
            assert json.loads(demo.stdout.readline())["ready"]
            (records,) = tmp_path.glob("*/simulated-line/verdicts.jsonl")
            wait_until(lambda: "plate-000001" in records.read_text())
            demo.send_signal(signal.SIGHUP)
            demo.communicate(timeout=WAIT)
        finally:
            demo.kill()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "words", [["--demo", "mine.toml"], ["--demo", "--check"], ["--demo", "--init"], ["--port", "0"]]
)
def test_options_that_would_be_ignored_are_refused(cli, words):
    ran = cli("station", *words)
    assert ran.code == 2
    assert "--demo" in ran.err


def test_without_the_station_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    ran = cli("station", "--demo", "--port", "0")
    assert ran.code == 2
    assert "`station` extra" in ran.err
