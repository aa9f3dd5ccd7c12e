"""`boxwright station`, and the file that it reads."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile

import pytest
from lines import UNGUARDED
from station_bench import REPLAY, records, write_station
from systems import ask_to_stop, start_command
from waiting import WAIT

import boxwright as bw
from boxwright.station.settings import Settings


def test_init_writes_a_file_whose_commented_keys_are_the_defaults(cli, tmp_path):
    assert cli("station", "--init").code == 0
    file = tmp_path / "station.toml"
    plain = Settings.read(file)
    keys = "deadline|queue_size|view_window|resync_pause|[a-z]+_in_a_row|near_limit|yield_window"
    keys += r"|budget_mb|pass_share|warn_mb|stop_mb|pictures_mb|\[alarms|\[originals|\[disk"
    text, count = re.subn(rf"(?m)^# (?={keys})", "", file.read_text())
    file.write_text(text)
    assert count == 16
    assert Settings.read(file).model_dump() == plain.model_dump()


def test_init_replaces_a_file_only_by_force(cli, tmp_path):
    (tmp_path / "station.toml").write_text("mine")
    assert cli("station", "--init").code == 2
    assert (tmp_path / "station.toml").read_text() == "mine"
    assert cli("station", "--init", "--force").code == 0


def test_a_missing_file_points_to_init(cli):
    assert "--init" in cli("station").err


def test_check_tries_every_job_and_records_nothing(cli, tmp_path):
    file = write_station(tmp_path / "line")
    assert cli("station", file, "--check").code == 0
    (tmp_path / "line" / "lenient.toml").write_text(UNGUARDED + "threshold = 50")
    ran = cli("station", file, "--check", "--json")
    errors = [finding for finding in ran.json["findings"] if finding["level"] == "error"]
    assert (ran.code, [error["subject"] for error in errors]) == (1, ["job 2 (lenient)"])
    assert list((tmp_path / "line" / "out").iterdir()) == []


@pytest.mark.parametrize("protocol", ["http", "modbus"])
def test_check_finds_a_port_that_is_taken(cli, tmp_path, protocol):
    assert cli("station", write_station(tmp_path, f"[{protocol}]\nport = 0"), "--check").code == 0
    with socket.create_server(("127.0.0.1", 0)) as taken:
        file = write_station(tmp_path, f"[{protocol}]\nport = {taken.getsockname()[1]}")
        assert f"error: {protocol}" in cli("station", file, "--check").out


def test_check_finds_a_camera_without_images(cli, tmp_path):
    ran = cli(
        "station", write_station(tmp_path, cameras=REPLAY.replace("samples", "no")), "--check"
    )
    assert ran.code == 1
    assert "error: camera top" in ran.out


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[[jobs]]\nnumber = 2\nrecipe = 'r'", r"toml:\d+: jobs.number is 2 twice"),
        ("[[jobs]]\nnumber = 0\nrecipe = 'r'", "from 1 to 65,535"),
        ("[[shifts]]\nname = 'a'\nstart = '25:00'", 'such as "06:00"'),
        ("[alarms]\nfail_in_a_row = 3", "Did you mean 'fails_in_a_row'"),
        ("[originals]\npass_share = 5", "from 0 to 1"),
        (REPLAY, "cameras.name is 'top' twice"),
        (REPLAY.replace("top", "side") + "interval = 1", "the same trigger"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, tables, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        bw.Station(write_station(tmp_path, tables))


@pytest.mark.parametrize("start", ["'6:30'", "06:30:00"])
def test_a_shift_starts_at_a_time_in_either_spelling(tmp_path, start):
    settings = Settings.read(write_station(tmp_path, f"[[shifts]]\nname = 'a'\nstart = {start}"))
    assert str(settings.shifts[0].start) == "06:30:00"


def test_sigterm_ends_the_station_in_good_order(tmp_path):
    file = write_station(tmp_path, cameras=f"{REPLAY}interval = 0.01")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start_command("station", file, "--json", **pipes) as process:
        started = json.loads(process.stdout.readline())
        ask_to_stop(process.pid)
        stopped = json.loads(process.communicate(timeout=WAIT)[0])
    assert (process.returncode, started["ready"], stopped["ready"]) == (0, True, False)
    assert stopped["counts"]["parts"] == len(records(tmp_path))
    with bw.Station(file) as station:
        assert "unclean_stop" not in str(station.status().alarms)


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="needs Unix sockets")
def test_systemd_hears_of_the_start_of_life_and_of_the_stop(tmp_path):
    command = [sys.executable, "-m", "boxwright", "station", str(write_station(tmp_path))]
    with (
        tempfile.TemporaryDirectory() as folder,  # A socket's path must be short.
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"{folder}/notify")
        systemd.settimeout(WAIT)
        environment = os.environ | {"NOTIFY_SOCKET": f"{folder}/notify"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                heard = [systemd.recv(100) for _ in range(3)]
            finally:
                process.terminate()
            assert heard == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            assert next(m for m in iter(lambda: systemd.recv(100), b"") if m != heard[1]) == (
                b"STOPPING=1"
            )
