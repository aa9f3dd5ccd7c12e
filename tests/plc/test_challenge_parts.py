"""A Modbus client sends challenge parts through a station that is not ready."""

import pytest
from station_bench import BAD_PNG, GOOD_PNG, RECIPE, REPLAY

import boxwright as bw
from benchmarks.plc_line import READY, RESET_FAULTS, TRIGGER, TRIGGER_ACK

CHALLENGED = RECIPE + '[[challenges.parts]]\nname = "red"\nreason = "spot"\n'
FOLDER = '[[cameras]]\nname = "top"\nkind = "folder"\npath = "in"\ntrigger = "software"\n'


@pytest.mark.parametrize("cameras", [REPLAY, FOLDER], ids=["asked", "files"])
def test_the_plc_never_gets_a_pass_and_is_ready_only_after_the_fail(
    start, connect, tmp_path, cameras
):
    (tmp_path / "in").mkdir()
    station = start(recipe=CHALLENGED, cameras=cameras)
    plc = connect(station)

    def send(number, image):
        assert not plc.bits()[READY]
        station.challenges.announce(by="early shift")
        plc.set_part(number)
        plc.set(TRIGGER, True)
        plc.wait(TRIGGER_ACK)
        plc.set(TRIGGER, False)
        (tmp_path / f"in/{number}.png").write_bytes(image)
        return plc.take_result()

    assert send(1, GOOD_PNG) == (1, "ERROR", bw.Cause.CHALLENGE_PASSED.number)
    plc.set(RESET_FAULTS, True)
    assert send(2, BAD_PNG) == (2, "FAIL", 0)
    plc.wait(READY)
