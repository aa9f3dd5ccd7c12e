import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from lines import find_spots, png, verdicts, write_recipe
from models import spot_image
from PIL import Image
from projects import write
from systems import ask_to_stop, deletes_what_is_open, moves_open_folder, start_command
from waiting import WAIT, wait_until

import boxwright as bw
from boxwright.sources import file_state, folder_changes, watched_folder
from boxwright.sources.folder_changes import FileEvent
from boxwright.sources.watched_folder import WatchedFolder
from boxwright.workers import Supervisor

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells when files close")
both_ways = pytest.mark.parametrize("poll", [False, True], ids=["events", "polling"])


def pgm(*cells):
    """An uncompressed file, which decodes even if its pixels are still zeros."""
    buffer = io.BytesIO()
    Image.fromarray(spot_image(*cells) | 1).save(buffer, "PPM")
    return buffer.getvalue()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def settling_quickly(monkeypatch):
    """For a test that shows a file being waited for although it has long stopped changing."""
    monkeypatch.setattr(watched_folder, "SETTLE_SECONDS", 0.1)


@contextmanager
def watching(folder, text="", **options):
    """Watch on a thread, and yield the growing list of each part's name and verdict."""
    results, stop = [], threading.Event()

    def run():
        for result in inspector.watch(folder, stop=stop, **options):
            results.append((result.part, result.verdict))

    recipe = write_recipe(folder.parent, text)
    with bw.Inspector(recipe, find_spots, folder.parent / "o") as inspector:
        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield results
        finally:
            stop.set()
            thread.join()


def drop(folder, results, name, content):
    """Write a file, and wait for the next result."""
    count = len(results)
    write(folder, {name: content})
    wait_until(lambda: len(results) > count)


def until_idle(folder, text="", threshold=0.5, **options):
    recipe = write_recipe(folder.parent, text, threshold)
    with bw.Inspector(recipe, find_spots, folder.parent / "o") as inspector:
        return [(r.part, r.verdict) for r in inspector.watch(folder, idle_exit=0, **options)]


@both_ways
def test_what_is_there_and_what_comes_is_judged_once(folder, poll):
    write(folder, {"f10.png": png(), "f2.png": png()})
    with watching(folder, poll=poll) as results:
        wait_until(lambda: len(results) >= 2)
        drop(folder, results, "new/deeper/bad.png", png((1, 1)))
        time.sleep(0.3)
    assert results == [("f2.png", "PASS"), ("f10.png", "PASS"), ("new/deeper/bad.png", "FAIL")]


@both_ways
@pytest.mark.parametrize("is_open_at_start", [False, True])
def test_a_file_whose_writer_stalls_is_judged_once_it_is_closed(
    folder, poll, is_open_at_start, settling_quickly
):
    content = pgm((3, 3))

    def begin():
        file = (folder / "slow.pgm").open("wb", buffering=0)
        file.truncate(len(content))
        file.write(content[:1000])
        return file

    file = begin() if is_open_at_start else None
    with watching(folder, poll=poll) as results:
        with file or begin() as file:
            time.sleep(2 * watched_folder.SETTLE_SECONDS)
            file.write(content[1000:])
        wait_until(lambda: results)
    assert results == [("slow.pgm", "FAIL")]


@on_linux
def test_events_tell_that_another_users_file_is_still_open(folder, monkeypatch):
    monkeypatch.setattr(file_state, "is_open_for_writing", lambda path: None)
    with watching(folder) as results:
        drop(folder, results, "first.png", png())
        with (folder / "slow.pgm").open("wb", buffering=0) as file:
            file.write(pgm())
            time.sleep(2 * watched_folder.SETTLE_SECONDS)
            file.seek(0)
            file.write(pgm((3, 3)))
        wait_until(lambda: len(results) >= 2)
    assert results[1] == ("slow.pgm", "FAIL")


def test_on_a_share_a_file_that_ends_in_zeros_is_waited_for(folder, monkeypatch, settling_quickly):
    monkeypatch.setattr(file_state, "is_on_network_share", lambda folder: True)
    content = pgm((3, 3))
    write(folder, {"slow.pgm": content[:1000].ljust(len(content), b"\0")})
    with watching(folder) as results:
        time.sleep(2 * watched_folder.SETTLE_SECONDS)
        drop(folder, results, "slow.pgm", content)
    assert results == [("slow.pgm", "FAIL")]


def test_a_file_that_is_written_in_two_goes_is_judged_when_it_is_whole(folder):
    write(folder, {"slow.png": png((2, 2))[:60]})
    with watching(folder) as results:
        time.sleep(0.3)
        drop(folder, results, "slow.png", png((2, 2)))
    assert results == [("slow.png", "FAIL")]


def test_a_file_that_stays_undecodable_is_an_error(folder, monkeypatch):
    monkeypatch.setattr(watched_folder, "PATIENCE_SECONDS", 0.2)
    write(folder, {"never.png": b""})
    assert until_idle(folder) == [("never.png", "ERROR")]


def test_a_file_that_stays_open_is_an_error(folder, monkeypatch):
    monkeypatch.setattr(watched_folder, "PATIENCE_SECONDS", 0.2)
    with (folder / "open.png").open("wb", buffering=0) as file:
        file.write(png())
        assert until_idle(folder) == [("open.png", "ERROR")]


@both_ways
@pytest.mark.parametrize("how", ["overwritten", "renamed over"])
def test_a_file_replaced_with_the_same_size_and_time_is_taken_again(folder, poll, how):
    with watching(folder, poll=poll) as results:
        drop(folder, results, "a.pgm", pgm())
        before = (folder / "a.pgm").stat()
        time.sleep(0.02)
        written = folder / "a.pgm" if how == "overwritten" else folder.parent / "aside"
        written.write_bytes(pgm((1, 1)))
        os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
        written.replace(folder / "a.pgm")
        wait_until(lambda: len(results) >= 2)
        drop(folder, results, "b.pgm", pgm((2, 2)))
    assert results == [("a.pgm", "PASS"), ("a.pgm", "FAIL"), ("b.pgm", "FAIL")]


@pytest.fixture
def watched(folder):
    """A watched folder that has handed `a.pgm` over, and whose reports the test can add to."""
    write(folder, {"a.pgm": pgm()})
    with WatchedFolder(folder, lambda still, signature: False, poll=True) as opened:
        assert opened.next_image(WAIT).frame.name == "a.pgm"
        yield opened


def arrivals_after(watched, file, *events):
    """Report events as if they came now, and return the images that are handed over for them."""
    for event in events:
        watched._on_event(str(file), event)
    frames = []
    wait_until(lambda: frames.extend(filter(None, [watched.next_image(0.01)])) or watched.is_idle)
    return [arrival.frame for arrival in frames]


@pytest.mark.parametrize("events", [[FileEvent.WRITTEN, FileEvent.CLOSED], [FileEvent.FOUND]])
def test_late_reports_and_restored_times_do_not_hand_a_file_over_twice(folder, watched, events):
    os.utime(folder / "a.pgm", ns=(1, 1))
    assert arrivals_after(watched, folder / "a.pgm", *events) == []


def test_a_write_that_shows_in_no_time_or_size_is_taken_by_its_content(
    folder, watched, monkeypatch
):
    signature = file_state.signature_of(str(folder / "a.pgm"))
    monkeypatch.setattr(file_state, "signature_of", lambda path: signature)
    write(folder, {"a.pgm": pgm((1, 1))})
    (frame,) = arrivals_after(watched, folder / "a.pgm", FileEvent.WRITTEN, FileEvent.CLOSED)
    assert frame.image.max() == 255


def test_polling_finds_a_write_within_one_second_of_a_coarse_file_system(folder, monkeypatch):
    monkeypatch.setattr(watched_folder, "TIME_STEP_SECONDS", WAIT)
    for module in (file_state, folder_changes):
        monkeypatch.setattr(module, "signature_of", lambda path: "1 1 0 0")
    write(folder, {"a.pgm": pgm()})
    with WatchedFolder(folder, lambda still, signature: False, poll=True) as watched:
        assert watched.next_image(WAIT).frame.image.max() == 1
        write(folder, {"a.pgm": pgm((1, 1))})
        assert watched.next_image(WAIT).frame.image.max() == 255


def test_the_same_bytes_written_again_are_another_part(folder, watched):
    write(folder, {"a.pgm": pgm()})
    os.utime(folder / "a.pgm", (time.time() + 5.5,) * 2)
    assert len(arrivals_after(watched, folder / "a.pgm", FileEvent.WRITTEN, FileEvent.CLOSED)) == 1


def test_an_image_that_is_removed_before_it_is_taken_is_an_error(folder, watched, settling_quickly):
    (frame,) = arrivals_after(watched, folder / "lost.pgm", FileEvent.CREATED, FileEvent.CLOSED)
    assert frame.error == "lost.pgm was removed before it could be inspected"


@on_linux
def test_an_image_that_is_written_under_another_name_first_is_one_part(folder):
    with watching(folder) as results:
        drop(folder, results, "first.pgm", pgm())
        with (folder / "temp.pgm").open("wb") as file:
            file.write(pgm((1, 1)))
            (folder / "temp.pgm").rename(folder / "a.pgm")
        wait_until(lambda: len(results) >= 2)
        time.sleep(1.2 * watched_folder.SETTLE_SECONDS)
    assert results == [("first.pgm", "PASS"), ("a.pgm", "FAIL")]


def test_the_death_of_the_scan_is_seen(folder):
    write(folder, {"a.pgm": pgm()})
    supervisor = Supervisor()
    watched = WatchedFolder(folder, lambda still, signature: 1 / 0, supervisor=supervisor)
    with watched, pytest.raises(ZeroDivisionError):
        watched.next_image(WAIT)
    assert "ZeroDivisionError" in supervisor.troubles()[0]


@on_linux
def test_watchdog_has_the_setting_that_we_reach_for():
    from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

    assert InotifyMoveEventGrouper.delay > 0


@both_ways
def test_a_file_that_is_only_touched_is_not_judged_again(folder, poll):
    with watching(folder, poll=poll) as results:
        drop(folder, results, "a.png", png())
        (folder / "a.png").chmod(0o600)
        (folder / "a.png").open("ab").close()
        time.sleep(0.4)
        drop(folder, results, "b.png", png())
    assert results == [("a.png", "PASS"), ("b.png", "PASS")]


@both_ways
def test_a_folder_that_is_renamed_or_moved_in_is_watched(folder, poll):
    write(folder.parent, {"elsewhere/a.png": png()})
    with watching(folder, poll=poll) as results:
        (folder.parent / "elsewhere").rename(folder / "one")
        wait_until(lambda: results)
        (folder / "one/a.png").unlink()
        (folder / "one").rename(folder / "two")
        drop(folder, results, "two/b.png", png())
        drop(folder, results, "two/c.png", png())
    assert [part for part, _ in results] == ["one/a.png", "two/b.png", "two/c.png"]


def test_a_restart_with_another_recipe_leaves_history_alone(folder):
    write(folder, {"bad.png": png((1, 1))})
    assert until_idle(folder) == [("bad.png", "FAIL")]
    write(folder, {"next.png": png()})
    assert until_idle(folder, threshold=0.95) == [("next.png", "PASS")]


def test_a_restart_without_the_index_judges_nothing_again(folder):
    write(folder, {"bad.png": png((1, 1))})
    until_idle(folder)
    for file in (folder.parent / "o").glob("*.sqlite*"):
        file.unlink()
    assert until_idle(folder, threshold=0.95) == []


def test_judging_again_can_be_asked_for(folder, monkeypatch):
    monkeypatch.setattr(find_spots, "sha256", "abc", raising=False)
    write(folder, {"bad.png": png((1, 1))})
    until_idle(folder)
    assert until_idle(folder, threshold=0.95, rejudge=True) == [("bad.png", "PASS")]
    assert until_idle(folder, threshold=0.95, rejudge=True) == []


def test_a_file_replaced_between_two_watches_is_taken_again(folder):
    write(folder, {"a.pgm": pgm()})
    until_idle(folder)
    write(folder, {"a.pgm": pgm((1, 1))})
    assert until_idle(folder) == [("a.pgm", "FAIL")]


def test_a_restart_makes_a_picture_that_a_kill_prevented(folder):
    write(folder, {"bad.png": png((1, 1))})
    until_idle(folder)
    picture = folder.parent / "o" / verdicts(folder.parent)[0]["images"][0]["picture"]
    picture.unlink()
    assert (until_idle(folder), picture.exists()) == ([], True)


@pytest.mark.parametrize(
    "how",
    [
        "moved",
        pytest.param("deleted", marks=deletes_what_is_open),
        "emptied",
        pytest.param("folder deleted", marks=moves_open_folder),
    ],
)
def test_no_record_is_lost_when_the_journal_is_taken_away(folder, how):
    journal = folder.parent / "o/verdicts.jsonl"
    take_away = {
        "moved": lambda: journal.rename(folder.parent / "old.jsonl"),
        "deleted": journal.unlink,
        "emptied": lambda: journal.write_text(""),
        "folder deleted": lambda: shutil.rmtree(journal.parent.rename(folder.parent / "bin"), True),
    }
    with watching(folder) as results:
        drop(folder, results, "a.png", png())
        take_away[how]()
        drop(folder, results, "b.png", png((1, 1)))
    assert [record["part"] for record in verdicts(folder.parent)] == ["b.png"]


TWO_VIEWS = "[parts]\npattern = '(\\d)_'\nimages = 2"


def test_a_part_is_judged_when_all_its_views_are_there(folder):
    write(folder, {"a1_.png": png((1, 1)), "a2_.png": png(), "b1_.png": png(), "b2_.png": png()})
    assert until_idle(folder, TWO_VIEWS) == [("in/1", "FAIL"), ("in/2", "PASS")]


def test_a_part_that_stays_incomplete_is_an_error(folder, monkeypatch):
    monkeypatch.setattr(watched_folder, "PATIENCE_SECONDS", 0.2)
    write(folder, {"1_a.png": png()})
    assert until_idle(folder, TWO_VIEWS) == [("in/1", "ERROR")]


def test_a_view_that_is_overwritten_before_its_part_is_whole_is_an_error(folder):
    write(folder, {"1_a.png": png((1, 1)), "2_a.png": png(), "2_b.png": png()})
    with watching(folder, TWO_VIEWS) as results:
        wait_until(lambda: results)
        drop(folder, results, "1_a.png", png())
    assert results == [("in/2", "PASS"), ("in/1", "ERROR")]


def test_an_image_that_fits_no_part_is_an_error_of_its_own(folder):
    write(folder, {"stray.png": png()})
    assert until_idle(folder, TWO_VIEWS) == [("stray.png", "ERROR")]


def test_our_own_pictures_and_hidden_files_are_not_parts(tmp_path):
    with bw.Inspector(write_recipe(tmp_path), find_spots, tmp_path / "o") as inspector:
        write(tmp_path, {"bad.png": png((1, 1)), ".a.png": png(), ".cache/b.png": png()})
        assert [result.part for result in inspector.watch(tmp_path, idle_exit=0.5)] == ["bad.png"]


def test_a_picture_of_a_kind_that_we_cannot_read_is_an_error(folder, monkeypatch):
    monkeypatch.setattr(watched_folder, "PATIENCE_SECONDS", 0.1)
    write(folder, {"photo.heic": b"x"})
    assert until_idle(folder) == [("photo.heic", "ERROR")]
    assert until_idle(folder) == []


@deletes_what_is_open
def test_a_folder_that_vanishes_ends_the_watch(folder):
    write(folder, {"a.png": png()})
    results = bw.Inspector(write_recipe(folder.parent), find_spots).watch(folder)
    next(results)
    shutil.rmtree(folder)
    with pytest.raises(ValueError, match="is gone"):
        next(results)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the table")
@pytest.mark.parametrize(
    ("path", "is_shared"), [("/mnt/line 1/cam", True), ("/mnt/line 1/usb/a", False), ("/a", False)]
)
def test_shares_are_told_by_the_table_of_mounts(tmp_path, path, is_shared):
    table = (
        "/dev/a / ext4 rw\n//nas/x /mnt/line\\0401 cifs rw\n/dev/b /mnt/line\\0401/usb vfat rw\n"
    )
    (tmp_path / "mounts").write_text(table)
    assert file_state.is_on_network_share(tmp_path / path, tmp_path / "mounts") == is_shared


def test_the_command_streams_each_record_and_stops_on_term(folder, command):
    words = *command, "--watch", "--stream"
    with start_command(*words, cwd=folder.parent, stdout=subprocess.PIPE) as process:
        try:
            write(folder, {"bad.png": png((1, 1))})
            assert [json.loads(process.stdout.readline())] == verdicts(folder.parent)
        finally:
            ask_to_stop(process.pid)
        assert (process.stdout.read(), process.wait(30)) == (b"", 1)
    assert (folder.parent / "o/index.html").exists()
