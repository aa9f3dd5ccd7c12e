"""A station as a plant runs it: a process with Modbus and HTTP, which its system asks to stop."""

import json
import socket
import subprocess
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest
from station_bench import find_spots, records, write_station
from systems import (
    CLOSE,
    ask_to_stop,
    on_windows,
    reset_on_close,
    send_console_event,
    start_command,
)
from waiting import WAIT

import boxwright as bw
from benchmarks.plc_line import Plc

SERVERS = "[modbus]\nport = 0\n[http]\nport = 0"


@contextmanager
def running(file):
    """Yield the process, and the status that it prints once it has started."""
    with start_command("station", file, "--json", stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


def port_in(address):
    return int(address.rpartition(":")[2])


def modbus_port(status):
    return port_in(status["sections"]["plc"]["links"][0]["address"])


def verdict_over_modbus(port, part=7):
    with closing(Plc(port)) as plc:
        plc.trigger(part)
        return plc.take_result().verdict


def verdict_over_http(url):
    return httpx.post(f"{url}/api/trigger", timeout=WAIT, trust_env=False).json()["verdict"]


def assert_stopped_in_good_order(process, file):
    stopped = json.loads(process.communicate(timeout=WAIT)[0])
    assert (process.returncode, stopped["ready"]) == (0, False)
    with bw.Station(file) as station:
        assert "unclean_stop" not in str(station.status().alarms)


def test_a_shift_with_both_servers_a_second_start_and_a_journal_that_is_moved(tmp_path):
    file = write_station(tmp_path, SERVERS)
    with running(file) as (process, status):
        assert verdict_over_modbus(modbus_port(status)) == "PASS"
        with pytest.raises(bw.BoxwrightError, match="another"), bw.Station(file):
            pass
        (tmp_path / "out/verdicts.jsonl").rename(tmp_path / "out/verdicts-early.jsonl")
        assert verdict_over_http(status["url"]) == "FAIL"
        ask_to_stop(process.pid)
        assert_stopped_in_good_order(process, file)
    assert [(r["verdict"], r["chain"]["number"]) for r in records(tmp_path)] == [("FAIL", 2)]


@on_windows
def test_closing_its_window_ends_it_in_good_order(tmp_path):
    file = write_station(tmp_path)
    with running(file) as (process, _):
        send_console_event(process.pid, CLOSE)
        assert_stopped_in_good_order(process, file)


@pytest.fixture
def station(tmp_path):
    with bw.Station(write_station(tmp_path, SERVERS), models={1: find_spots}) as started:
        yield started


def test_connections_that_are_reset_at_once_close_neither_port(station):
    modbus = modbus_port(station.status().as_json())
    for port in (modbus, port_in(station.url)):
        for _ in range(300):
            with socket.create_connection(("127.0.0.1", port), WAIT) as client:
                reset_on_close(client)
    assert (verdict_over_modbus(modbus), verdict_over_http(station.url)) == ("PASS", "FAIL")


@on_windows
def test_more_connections_than_select_takes_do_not_end_the_http_server(station):
    address = "127.0.0.1", port_in(station.url)
    with ExitStack() as idle:
        for _ in range(600):
            idle.enter_context(socket.create_connection(address, WAIT))
        assert httpx.get(station.url, timeout=WAIT, trust_env=False).status_code == 503
