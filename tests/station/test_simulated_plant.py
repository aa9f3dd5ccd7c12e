"""The simulated plant finds no wrong PASS, and finds one as soon as any safeguard is taken out."""

import logging
import os
import re
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.simulation.block_carriers import SOURCES
from benchmarks.simulation.plant import simulate
from benchmarks.simulation.programs import FUNCTION_BLOCK
from benchmarks.simulation.world import FAULTS, Scenario, StuckError, WrongPassError
from boxwright.plc.block_ends import PolledBlocks
from boxwright.plc.clients import FirstTrigger
from boxwright.plc.handshake import Handshake
from boxwright.station import tickets
from boxwright.station.ledger import Ledger
from boxwright.station.line import Line
from boxwright.station.pairing import Delivery, Pairing, Timing

ASKED, WIRED, WIRED_FILES, TRIGGERED_FILES, FREE = Delivery
PARTS = 150


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR)


def plant(camera, *faults, times=10, cameras=1, **keys):
    return Scenario(0, (camera,) * cameras, **keys).with_faults(*faults, times=times)


def edited_block(old, new):
    assert old in FUNCTION_BLOCK
    return FUNCTION_BLOCK.replace(old, new)


def test_plants_of_every_kind_with_every_fault_are_safe_and_recover():
    plants = int(os.environ.get("BOXWRIGHT_EXAMPLES", 100)) * 3 // 10
    counts = sum((simulate(Scenario.at_random(seed), 100) for seed in range(plants)), Counter())
    assert all(counts[fault] for fault in FAULTS)
    assert counts["accepted"] > counts["good"] / 2


def test_a_seed_always_gives_the_same_run():
    scenario = plant(WIRED, *FAULTS, times=3, cameras=2)
    assert simulate(scenario, 50) == simulate(scenario, 50)


@pytest.mark.parametrize("program", ["cyclic", "steps"])
@pytest.mark.parametrize("camera", [ASKED, WIRED, WIRED_FILES, TRIGGERED_FILES])
def test_a_sound_line_has_every_good_part_accepted(camera, program):
    counts = simulate(plant(camera, cameras=2, program=program), 1)
    assert counts["accepted"] == counts["good"]


def does_nothing(*arguments, **keys):
    return None


def is_true(*arguments):
    return True


def flushes_nothing(line, view, flush, flush_if_needed=Line.flush_if_needed):
    flush_if_needed(line, view, does_nothing)


# Each: a plant, and the methods to replace so that one safeguard is out.
SAFEGUARDS = {
    "a folder that is one file behind owes a file": (
        plant(TRIGGERED_FILES, "one file behind"),
        [(Pairing, "_owe", does_nothing)],
    ),
    "a folder's backlog is owed too": (
        plant(WIRED_FILES, "stalled camera", "lost frame", program="steps", times=80),
        [(Pairing, "_owe", does_nothing)],
    ),
    "owed files outlast a restart": (
        plant(TRIGGERED_FILES, "one file behind", "station restart", times=30),
        [(Line, "inherit_debt", does_nothing)],
    ),
    "a file must begin after its trigger": (
        plant(WIRED_FILES, "old file", "lost frame", times=40),
        [(Pairing, "_began_before_trigger", does_nothing)],
    ),
    "the files of an unannounced part must begin together": (
        plant(
            WIRED_FILES, "old file", "lost frame", cameras=2, program=None, wire="barrier", times=40
        ),
        [(Pairing, "_check_began_together", does_nothing)],
    ),
    "a frame that is sent again may stand in for one that is still to come": (
        plant(WIRED_FILES, "doubled frame", "one file behind", program="steps", times=40),
        [(Pairing, "note_repeat", does_nothing)],
    ),
    "a wired frame must come within the window": (
        plant(WIRED, "lost frame", "delayed message", wire="barrier", times=15),
        [(Pairing, "_check_is_in_time", is_true), (Pairing, "_patience", lambda _: 10)],
    ),
    "a camera is emptied before it is in step": (
        plant(WIRED, "stalled camera", "lost frame", times=40),
        [(Line, "flush_if_needed", flushes_nothing)],
    ),
    "an asked frame must come within the window": (
        plant(ASKED, "late frame"),
        [(Pairing, "_check_is_in_time", is_true)],
    ),
    "without a stated window, a quick camera must not stall": (
        plant(ASKED, "late frame", "lost message", timing=Timing(2.0), times=60),
        [(Pairing, "_check_has_not_stalled", does_nothing)],
    ),
    "frames that were not judged are remembered": (
        plant(ASKED, "late frame", "replayed frame", times=30),
        [(tickets, "remember_unjudged", does_nothing)],
    ),
    "a track must begin well after a gap": (
        plant(FREE, "failed frame", "lost camera", "station restart", program=None),
        [(Pairing, "doubt_of_track", does_nothing)],
    ),
    "a number whose result waits is refused": (
        plant(ASKED, "PLC restart", program="steps", numbers=1, times=50),
        [(Handshake, "_refuse_number_in_use", does_nothing)],
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_it_finds_a_wrong_pass_without_a_safeguard_and_none_with_it(safeguard, monkeypatch):
    scenario, patches = SAFEGUARDS[safeguard]
    with monkeypatch.context() as patch:
        for owner, name, stand_in in patches:
            patch.setattr(owner, name, stand_in)
        failing = first_with_a_wrong_pass(scenario)
    simulate(failing, PARTS)


def first_with_a_wrong_pass(scenario, **keys):
    for seed in range(20):
        try:
            simulate(replace(scenario, seed=seed), PARTS, **keys)
        except WrongPassError:
            return replace(scenario, seed=seed)
    return pytest.fail("no wrong PASS was found")


def test_an_old_file_in_the_place_of_one_that_is_kept_back_leaves_that_one_owed():
    faults = "old file", "one file behind"
    scenario = plant(WIRED_FILES, *faults, cameras=2, program=None, wire="barrier", times=40)
    for seed in range(5):
        assert simulate(replace(scenario, seed=seed), PARTS)["old file"] > 0


def test_it_finds_a_trigger_from_before_a_resumed_connection(monkeypatch):
    """This PLC waits two seconds for its ack, so only the station can refuse a stale trigger."""
    patient = edited_block("NoAck.Q OR NOT (PartAtCamera AND Online)", "NoAck.Q")
    scenario = plant(ASKED, "pulled cable", times=40)
    with monkeypatch.context() as patch:
        patch.setattr(FirstTrigger, "trusts", is_true)
        failing = first_with_a_wrong_pass(scenario, function_block=patient)
    simulate(failing, PARTS, function_block=patient)


def test_it_finds_a_function_block_that_trusts_a_late_ack():
    trusting = edited_block(" AND ResultPartNumber > LastDoubtful", "")
    first_with_a_wrong_pass(plant(ASKED, "delayed message"), function_block=trusting)


def test_the_function_block_works_under_slow_polling_and_a_short_timer_would_not():
    slow = plant(ASKED, poll=0.25, in_view=0.85, gap=1.0)
    counts = simulate(slow, 20)
    assert counts["accepted"] >= counts["good"] - 1
    hasty = edited_block("Trigger, PT := T#2000MS", "Trigger, PT := T#200MS")
    with pytest.raises(StuckError):
        simulate(replace(slow, seed=1), 20, function_block=hasty)


@pytest.mark.parametrize("blocks", SOURCES)
def test_the_written_programs_accept_every_good_part_of_a_sound_line(blocks):
    counts = simulate(plant(ASKED, "torn block", blocks=blocks), 20)
    assert counts["torn block"]
    assert counts["accepted"] == counts["good"]


@pytest.mark.parametrize("blocks", SOURCES)
def test_it_finds_a_written_program_that_trusts_a_late_ack(blocks, monkeypatch):
    """A station that polls would also refuse such a trigger itself."""
    take = PolledBlocks.take
    monkeypatch.setattr(PolledBlocks, "take", lambda blocks, block, _: take(blocks, block, 0))
    trusting, edits = re.subn(r" AND \(#?ResultPartNumber > #?LastDoubtful\)", "", SOURCES[blocks])
    assert edits == 1
    scenario = plant(ASKED, "delayed message", blocks=blocks, times=20)
    simulate(first_with_a_wrong_pass(scenario, function_block=trusting), PARTS)


def test_it_finds_a_part_that_a_kill_left_without_a_record(monkeypatch):
    monkeypatch.setattr(Ledger, "_report_lost_parts", does_nothing)
    with pytest.raises(AssertionError, match="records are amiss"):
        simulate(plant(ASKED, "kill at a record", times=50), 50)


def test_parts_that_are_closer_than_the_window_cannot_be_told_apart():
    too_close = plant(ASKED, "late frame", gap=0.1, timing=Timing(2.0, trigger_window=1.0))
    first_with_a_wrong_pass(too_close)


def test_nor_can_a_frame_that_is_kept_back_from_a_part_that_nobody_announced():
    faults = "one file behind", "pulled cable"
    behind_a_barrier = plant(WIRED_FILES, *faults, wire="barrier", holds_unannounced=True, times=30)
    failing = first_with_a_wrong_pass(behind_a_barrier)
    simulate(replace(failing, wire="plc"), PARTS)
