"""Files that behave alike on every system."""

import threading

import pytest
from systems import is_private, on_windows

from boxwright.sources import file_state
from boxwright.storage.files import hold_open, open_to_read, safe_name, write_file
from boxwright.storage.secrets import write_secret

DEVICES = ["CON", "nul", "Aux.png", "PRN .tar.gz", " COM1", "lpt9.", "COM²", "CONOUT$"]


@pytest.mark.parametrize("text", DEVICES)
def test_a_name_that_windows_takes_for_a_device_is_changed(tmp_path, text):
    write_file(tmp_path / safe_name(text), "kept")
    assert [(file.name[0], file.read_text()) for file in tmp_path.iterdir()] == [("_", "kept")]


@pytest.mark.parametrize("text", ["CONE", "COM10", "null.png", "a.CON", "con_1"])
def test_a_name_that_only_resembles_a_device_stays(text):
    assert safe_name(text) == text


@pytest.mark.parametrize("open_it", [open_to_read, hold_open])
def test_a_file_that_we_hold_open_can_be_moved(tmp_path, open_it):
    write_file(tmp_path / "Prüfung 検査", b"one\r\n\x1atwo")
    with open_it(tmp_path / "Prüfung 検査") as file:
        (tmp_path / "Prüfung 検査").rename(tmp_path / "moved")
        assert file.read() == b"one\r\n\x1atwo"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        open_to_read(tmp_path / "absent")


def test_a_file_is_replaced_although_a_reader_has_it_open_for_a_moment(tmp_path):
    write_file(tmp_path / "a", "old")
    closing = threading.Timer(0.05, (tmp_path / "a").open().close)
    closing.start()
    write_file(tmp_path / "a", "new")
    closing.join()
    assert (tmp_path / "a").read_text() == "new"


@on_windows
def test_a_file_that_stays_open_is_left_whole_with_nothing_beside_it(tmp_path):
    write_file(tmp_path / "a", "old")
    with (tmp_path / "a").open(), pytest.raises(PermissionError):
        write_file(tmp_path / "a", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_writer_is_told_from_a_reader(tmp_path):
    path = str(tmp_path / "a")
    with open(path, "wb"):
        assert file_state.is_open_for_writing(path) is True
    with open(path, "rb"):
        assert file_state.is_open_for_writing(path) is False


def test_a_secret_is_closed_to_other_users(tmp_path):
    write_secret(tmp_path / "token", b"open sesame")
    assert (tmp_path / "token").read_bytes() == b"open sesame"
    assert is_private(tmp_path / "token")
