"""`boxwright plc-test` and `bw.play_plc`."""

import socket

import pytest
from station_bench import records

import boxwright as bw
from benchmarks import plc_line as line
from benchmarks.plc_peers import free_port


@pytest.fixture
def station(start):
    return start("[modbus]\nport = 0\ntakeover_seconds = 3600")


@pytest.fixture
def address(station, port_of):
    return f"127.0.0.1:{port_of(station)}"


def test_it_prints_each_result_and_the_latency(cli, address):
    ran = cli("plc-test", address, "-n", 2, "--first-part", 70000)
    assert ran.code == 0
    first, second, totals, latency = ran.out.splitlines()
    assert first.split()[:3] == ["part", "70000", "PASS"]
    assert second.split()[:3] == ["part", "70001", "FAIL"]
    assert totals == "2 part(s): 1 PASS, 1 FAIL, 0 ERROR."
    assert "median" in latency


def test_it_changes_the_job_first(cli, address, tmp_path):
    report = cli("plc-test", address, "-n", 2, "--job", 2, "--json").json
    assert report["counts"] == {"PASS": 2, "FAIL": 0, "ERROR": 0}
    assert [record["tags"]["job"] for record in records(tmp_path)] == [2, 2]


def test_a_job_that_fails_ends_it_before_any_part(cli, address, tmp_path):
    ran = cli("plc-test", address, "--job", 9)
    assert ran.code == 1
    assert "Job 9 failed to load, and job 1 stays" in ran.err
    assert records(tmp_path) == []


def test_an_error_part_is_named_with_its_cause(cli, address, tmp_path):
    (tmp_path / "samples/2_bad.png").write_bytes(b"not an image")
    ran = cli("plc-test", address, "-n", 2, "--json")
    assert ran.code == 1
    assert ran.json["results"][1]["cause"] == records(tmp_path)[1]["cause"] is not None


def test_a_station_that_is_not_ready_is_reported(station, address):
    station.raise_alarm("door", "The door is open", "Close it", stops_line=True)
    assert bw.play_plc(address, timeout=2).problem == "Ready did not come within 2 s"


def test_a_result_that_was_waiting_is_not_taken_for_a_new_one(station, address, connect):
    plc = connect(station)
    plc.trigger(500)
    plc.wait(line.RESULT_VALID)
    plc.close()
    report = bw.play_plc(address, parts=1)
    assert [result.part for result in (*report.left_over, *report.results)] == [500, 1]


def test_it_does_not_push_a_plc_aside(cli, station, address, connect):
    connect(station).trigger(1)
    ran = cli("plc-test", address)
    assert ran.code == 2
    assert "another client is in command" in ran.err


def test_an_address_without_a_station_is_named(cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert f"nothing listens at {address}" in cli("plc-test", address).err
        silent.listen()
        ran = cli("plc-test", address, "--timeout", 0.2)
    assert ran.code == 2
    assert f"{address} does not answer" in ran.err


@pytest.mark.parametrize(
    "address", ["", ":5020", "127.0.0.1:99999", "opc.tcp://127.0.0.1:0", "[::1"]
)
def test_what_is_no_address_is_refused(address):
    with pytest.raises(bw.BoxwrightError, match="address"):
        bw.play_plc(address)


def test_a_port_that_is_no_number_is_refused():
    with pytest.raises(bw.BoxwrightError, match="is not an address. Write it as 127.0.0.1:5020"):
        bw.play_plc("127.0.0.1:http")


def test_a_played_plc_that_no_station_polls_says_so(cli):
    ran = cli("plc-test", f"logix://127.0.0.1:{free_port()}", "--timeout", 0.1)
    assert ran.code == 2
    assert "no station has written its signals" in ran.err


@pytest.mark.parametrize("scheme", ["s7", "logix"])
def test_a_port_that_is_taken_is_named(cli, scheme):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("plc-test", f"{scheme}://127.0.0.1:{taken.getsockname()[1]}")
    assert ran.code == 2
    assert "the played PLC cannot listen" in ran.err


def test_a_serial_number_needs_the_blocks(address):
    with pytest.raises(bw.BoxwrightError, match="modbus-blocks://"):
        bw.play_plc(address, serial="SN")
