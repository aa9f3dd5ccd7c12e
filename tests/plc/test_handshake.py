"""The handshake's rules on edges, jobs and command, one at a time."""

import pytest

from boxwright.plc.clients import NotInCommandError
from boxwright.plc.handshake import ChangeJob, Handshake, InspectPart, ReportMissed, ResetFaults
from boxwright.plc.signals import Client

PLC, PLC_AGAIN, SCREEN = Client("10.0.0.1", 1), Client("10.0.0.1", 2), Client("10.0.0.2", 1)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def handshake(clock):
    return started(clock)


def started(clock, **options):
    handshake = Handshake(clock, **options)
    handshake.report(is_ready=True, job=1)
    return handshake


def raise_trigger(handshake, client):
    """Returns the kind of request that this makes."""
    (request,) = handshake.write(client, {"trigger": True})
    return type(request)


def scan_without_a_part(handshake, client):
    for _ in range(5):
        handshake.read(client)
        handshake.write(client, {"trigger": False, "result_ack": False})


def test_a_trigger_that_is_high_at_the_start_is_no_edge(handshake):
    assert raise_trigger(handshake, PLC) is ReportMissed
    assert handshake.read(PLC).missed_trigger
    assert handshake.write(PLC, {"trigger": True}) == []
    handshake.write(PLC, {"trigger": False})
    assert raise_trigger(handshake, PLC) is InspectPart


def test_a_serial_number_that_a_tool_has_left_names_none_of_the_plcs_parts(handshake, clock):
    handshake.write(SCREEN, {"trigger": False, "serial": "TRIAL-1", "challenge": True})
    clock.now += 3
    handshake.report(is_ready=True, job=1)
    (part,) = handshake.write(PLC, {"part_number": 7, "trigger": True})
    assert (part.serial, part.is_challenge) == ("", False)


def test_ready_that_was_read_on_another_connection_is_enough(handshake):
    assert handshake.read(PLC).ready
    handshake.close(PLC)
    assert raise_trigger(handshake, PLC_AGAIN) is InspectPart


def test_a_part_number_that_came_first_shows_that_the_trigger_is_new(handshake):
    handshake.write(PLC, {"part_number": 7})
    handshake.close(PLC)
    assert raise_trigger(handshake, PLC_AGAIN) is InspectPart


def test_a_part_number_that_comes_with_the_first_trigger_shows_nothing(handshake):
    (request,) = handshake.write(PLC, {"part_number": 7, "trigger": True})
    assert isinstance(request, ReportMissed)


def test_ready_that_another_machine_has_read_is_not_enough(handshake):
    handshake.read(SCREEN)
    assert raise_trigger(handshake, PLC) is ReportMissed


def test_a_trigger_that_is_held_through_a_reconnection_is_one_part(handshake):
    handshake.read(PLC)
    raise_trigger(handshake, PLC)
    handshake.close(PLC)
    assert handshake.write(PLC_AGAIN, {"trigger": True}) == []


def test_a_trigger_that_a_cyclic_plc_raised_with_the_cable_out_is_missed(handshake):
    scan_without_a_part(handshake, PLC)
    handshake.close(PLC)
    assert handshake.read(PLC_AGAIN).ready
    assert raise_trigger(handshake, PLC_AGAIN) is ReportMissed
    scan_without_a_part(handshake, PLC_AGAIN)
    assert raise_trigger(handshake, PLC_AGAIN) is InspectPart


def test_a_trigger_that_a_cyclic_plc_raised_during_a_restart_is_missed(handshake, clock):
    scan_without_a_part(handshake, PLC)
    restarted = started(clock, cyclic_addresses=handshake.cyclic_addresses)
    assert restarted.read(PLC_AGAIN).ready
    assert raise_trigger(restarted, PLC_AGAIN) is ReportMissed


def test_a_tool_that_connects_for_each_write_can_follow_a_cyclic_plc(clock):
    handshake = started(clock, cyclic_addresses=[PLC.address])
    handshake.write(PLC, {"trigger": False})
    handshake.close(PLC)
    assert raise_trigger(handshake, PLC_AGAIN) is InspectPart


def test_a_trigger_that_waits_for_ready_is_not_taken_late(handshake):
    handshake.read(PLC)
    handshake.report(is_ready=False, job=1)
    assert raise_trigger(handshake, PLC) is ReportMissed
    handshake.report(is_ready=True, job=1)
    assert handshake.write(PLC, {"trigger": True}) == []


def test_missed_trigger_stands_until_the_faults_are_reset(handshake):
    raise_trigger(handshake, PLC)
    handshake.write(PLC, {"trigger": False})
    raise_trigger(handshake, PLC)
    assert handshake.signals.missed_trigger
    assert handshake.write(PLC, {"reset_faults": True}) == [ResetFaults()]
    assert not handshake.signals.missed_trigger


def test_the_old_job_never_judges_a_part_that_came_with_a_job_change(handshake):
    handshake.read(PLC)
    change, missed = handshake.write(PLC, {"job_number": 2, "change_job": True, "trigger": True})
    assert change == ChangeJob(2)
    assert isinstance(missed, ReportMissed)


def test_job_done_answers_the_latest_request_and_not_an_earlier_one(handshake):
    handshake.write(PLC, {"job_number": 2, "change_job": True})
    handshake.write(PLC, {"change_job": False})
    assert handshake.write(PLC, {"job_number": 3, "change_job": True}) == []
    assert handshake.job_changed(was_loaded=True) == [ChangeJob(3)]
    assert not handshake.signals.job_done
    handshake.job_changed(was_loaded=False)
    assert handshake.signals.job_failed


def test_job_done_stands_until_a_plc_that_pulsed_change_job_has_seen_it(handshake):
    handshake.write(PLC, {"job_number": 2, "change_job": True})
    handshake.job_changed(was_loaded=True)
    handshake.write(PLC, {"change_job": False})
    assert handshake.read(PLC).job_done
    handshake.write(PLC, {"change_job": False})
    assert not handshake.read(PLC).job_done


def test_the_heartbeat_changes_only_while_the_station_reports(handshake, clock):
    clock.now += 0.5
    assert not handshake.signals.heartbeat
    handshake.report(is_ready=False, job=1)
    assert handshake.signals.heartbeat


def test_a_plc_that_only_reads_between_parts_stays_in_command(handshake, clock):
    handshake.read(PLC)
    raise_trigger(handshake, PLC)
    for _ in range(10):
        clock.now += 1
        handshake.read(PLC)
    with pytest.raises(NotInCommandError, match="10.0.0.1"):
        handshake.write(SCREEN, {"result_ack": True})


def test_a_silent_client_loses_its_command(handshake, clock):
    handshake.write(PLC, {"trigger": False})
    clock.now += 2
    handshake.write(SCREEN, {"part_number": 5})
    assert handshake.commander == SCREEN


@pytest.mark.parametrize("is_judged_first", [True, False])
def test_a_number_that_is_used_again_never_reads_the_earlier_parts_pass(handshake, is_judged_first):
    handshake.read(PLC)
    (earlier,) = handshake.write(PLC, {"part_number": 1, "trigger": True})
    if is_judged_first:
        handshake.part_judged(earlier, "PASS")
    handshake.close(PLC)
    handshake.write(PLC_AGAIN, {"trigger": False})
    assert raise_trigger(handshake, PLC_AGAIN) is ReportMissed
    handshake.part_judged(earlier, "PASS")
    signals = handshake.read(PLC_AGAIN)
    assert (signals.trigger_ack, signals.passed, signals.error) == (False, False, True)
    handshake.write(PLC_AGAIN, {"trigger": False, "result_ack": True})
    assert raise_trigger(handshake, PLC_AGAIN) is InspectPart
