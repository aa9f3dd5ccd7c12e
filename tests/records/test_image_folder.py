"""Which kept images go when room is short."""

import os
import shutil
import time

import pytest
from station_bench import BAD, alarm_codes, find_spots, write_station
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.records import chores, image_folder
from boxwright.records.chores import Chore, Chores
from boxwright.records.image_folder import ImageFolder
from boxwright.workers import Supervisor

BLOCK, DAY = 4096, 86400


class Kept:
    """A folder with room for ten files. Samples are small letters, and evidence capitals."""

    def __init__(self, path):
        self.path = path
        self.restart()

    def restart(self):
        self.folder = ImageFolder(self.path, "*/*.png", 10 * BLOCK, 30, "_PASS_")

    def put(self, letters, day="2026-01-01"):
        for letter in letters:
            kind = "PASS" if letter.islower() else "FAIL"
            self.folder.put(self.path / day / f"{letter}_{kind}_0.png", b"x")

    def shift_times(self, days):
        for file in self.path.glob("*/*.png"):
            moved_ns = file.stat().st_mtime_ns + days * DAY * 10**9
            os.utime(file, ns=(moved_ns, moved_ns))
        self.restart()

    def left(self):
        return "".join(sorted(file.name[0] for file in self.path.glob("*/*.png")))


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(image_folder, "_REST_AFTER_LISTING", 0)
    return Kept(tmp_path)


@pytest.mark.parametrize("days", [0, -31])
def test_samples_go_before_evidence_of_any_age(kept, days):
    kept.put("ABabcdefgh")
    kept.shift_times(days)
    kept.put("iCj")
    assert kept.left() == "ABCdefghij"


def test_evidence_stays_for_its_time_even_past_the_budget(kept):
    kept.put("aABCDEFGHIJKL")
    assert (kept.left(), kept.folder.evidence_share) == ("ABCDEFGHIJKL", 1.2)
    assert not kept.folder.has_room_for_samples


def test_evidence_that_has_had_its_time_goes_oldest_first_and_leaves_samples_a_share(kept):
    kept.put("JIHGFEDCBA")
    kept.shift_times(-31)
    kept.put("aKb")
    assert kept.left() == "ABCDEFGHKb"


def test_a_clock_that_jumps_ahead_ages_no_evidence(kept, monkeypatch):
    kept.put("ABCDEFGHIJ")
    next_year = time.time() + 365 * DAY
    monkeypatch.setattr(image_folder.time, "time", lambda: next_year)
    kept.put("K")
    assert kept.left() == "ABCDEFGHIJK"


def test_after_the_clock_was_set_back_the_newest_files_are_still_the_last_to_go(kept):
    kept.put("abcdefgh", "2099-01-01")
    kept.shift_times(365)
    kept.put("ij", "1970-01-01")
    kept.restart()
    kept.put("kl", "1970-01-01")
    assert kept.left() == "cdefghijkl"


@pytest.mark.parametrize(("moved", "left"), [("1", "fghijklmno"), ("2", "abcdeklmno")])
def test_files_that_were_moved_out_make_room(kept, moved, left):
    kept.put("abcde", "1")
    kept.put("fghij", "2")
    shutil.rmtree(kept.path / moved)
    kept.put("klmno", "3")
    assert kept.left() == left


def test_a_thread_of_chores_that_dies_is_seen_and_holds_nobody_up():
    supervisor = Supervisor()
    queue = Chores("the originals", supervisor)
    queue.add(Chore(exit, "It ended"))
    queue.wait_until_done()
    queue.add(Chore(print, "It came too late"))
    queue.close()
    assert (queue.failed, len(supervisor.troubles())) == (1, 1)


def started(folder, tables=""):
    tables += "\n[disk]\nwarn_mb = 0\nstop_mb = 0\n"
    return bw.Station(write_station(folder, tables), models={1: find_spots})


def test_alarms_come_before_any_evidence_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(chores, "_IDLE_SECONDS", 0.05)
    with started(tmp_path, f"[originals]\nbudget_mb = {5 * BLOCK / 1e6}") as station:
        for count, alarm in [(4, "originals_filling"), (2, "originals_over_budget")]:
            for _ in range(count):
                station.submit(BAD).result(WAIT)
            wait_until(lambda alarm=alarm: alarm in alarm_codes(station))
        assert len(list((tmp_path / "out/originals").rglob("*.png"))) == 6
        (tmp_path / "out/originals").rename(tmp_path / "archive")
        wait_until(lambda: "originals_over_budget" not in alarm_codes(station))
