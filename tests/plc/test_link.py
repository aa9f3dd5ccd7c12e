"""What a link tells the operator, whatever protocol carries it."""

import pytest
from brackets import check, frame
from lines import find_nothing
from station_bench import BAD, RECIPE, alarm_codes, find_spots, records, write_station
from waiting import wait_until

import boxwright as bw
from boxwright.media.png import encode_png
from boxwright.plc.clients import CyclicClientsFile
from boxwright.plc.link import Link
from boxwright.plc.signals import Client

PLC = Client("10.0.0.1")


def test_a_queue_that_stays_full_is_an_alarm_until_the_plc_acknowledges(start, monkeypatch):
    monkeypatch.setattr("boxwright.plc.link._FULL_QUEUE_SECONDS", 0.1)
    station = start("")
    link = Link(station, "wires", queue_size=1)
    station.add_service(link)
    wait_until(lambda: link.read(PLC).ready)
    link.write(PLC, {"trigger": True})
    wait_until(lambda: "plc_queue_full:wires" in alarm_codes(station))
    wait_until(lambda: link.read(PLC).result_valid)
    link.write(PLC, {"result_ack": True})
    wait_until(lambda: "plc_queue_full:wires" not in alarm_codes(station))


def test_the_plc_gets_its_own_number_back_when_a_code_names_the_part(tmp_path, stack):
    serial = check("serial", "code", pattern=r"SN0*(?P<part>\d+)", matches_part=True)
    path = write_station(tmp_path, recipe=RECIPE + serial + check("all", "code", names_part=True))
    for sample in (tmp_path / "samples").iterdir():
        sample.write_bytes(encode_png(frame(codes=["SN000042"])))
    station = stack.enter_context(bw.Station(path, models={1: find_nothing, 2: find_nothing}))
    link = Link(station, "wires", queue_size=1)
    station.add_service(link)
    wait_until(lambda: link.read(PLC).ready)
    link.write(PLC, {"part_number": 42, "trigger": True})
    wait_until(lambda: link.read(PLC).result_valid)
    assert link.read(PLC).result_part_number == 42
    (record,) = records(tmp_path)
    assert (record["verdict"], record["part"], record["given_name"]) == ("PASS", "SN000042", "42")


def test_cyclic_clients_are_remembered_after_a_move_of_the_output_folder(tmp_path):
    path, plc = tmp_path / "out/modbus-clients.json", frozenset({"192.0.2.10"})
    file = CyclicClientsFile(path)
    file.save(plc)
    path.parent.rename(tmp_path / "archive")
    file.save(plc)
    assert CyclicClientsFile(path).addresses == plc


@pytest.fixture
def challenged(start):
    """A link whose station is waiting for its challenge part, and whose camera shows it next."""
    recipe = RECIPE + '[[challenges.parts]]\nname = "red"\nreason = "spot"\n'
    station = start("", recipe=recipe, model=lambda image: find_spots(BAD))
    link = Link(station, "wires")
    station.add_service(link)
    assert not wait_until(lambda: (now := link.read(PLC)).challenge_due and now).ready
    return station, link


def test_a_plain_trigger_is_missed_while_a_challenge_part_is_due(challenged):
    _, link = challenged
    link.write(PLC, {"trigger": True})
    assert link.read(PLC).missed_trigger


@pytest.mark.parametrize("is_announced", [False, True])
def test_a_challenge_part_is_taken_without_ready(challenged, is_announced):
    station, link = challenged
    if is_announced:
        station.challenges.announce(by="early shift")
    link.write(PLC, {"trigger": True, "challenge": not is_announced})
    signals = wait_until(lambda: (now := link.read(PLC)).ready and now.result_valid and now)
    assert (signals.failed, signals.challenge_due, signals.missed_trigger) == (True, False, False)


def test_a_challenge_part_is_never_judged_as_a_plain_one(start, tmp_path):
    station = start("")
    link = Link(station, "wires")
    station.add_service(link)
    wait_until(lambda: link.read(PLC).ready)
    link.write(PLC, {"trigger": True, "challenge": True})
    signals = link.read(PLC)
    assert (signals.missed_trigger, signals.trigger_ack) == (True, False)
