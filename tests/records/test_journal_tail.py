"""Where MQTT goes on in the journal, whatever has happened to the file meanwhile."""

import json
import shutil
from contextlib import closing

import pytest
from systems import deletes_what_is_open

from boxwright.inspection.result import PartResult
from boxwright.records.chain import ChainedJournal
from boxwright.records.journal_tail import JournalTail

RECORD = {
    "version": 1,
    "part": "p",
    "verdict": "PASS",
    "time": "2026-01-01T00:00:00+00:00",
    "rules": [],
    "defects": [],
    "error": None,
    "images": [],
    "model_sha256": "",
    "recipe_sha256": "",
}


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/verdicts.jsonl"


@pytest.fixture
def follow(journal, request):
    def follow(path=journal, is_announced=lambda _: True):
        tail = JournalTail(path, path.with_name("position.json"), is_announced)
        request.addfinalizer(tail.close)
        return tail

    return follow


def append(journal, ids):
    with journal.open("a") as file:
        file.writelines(json.dumps(RECORD | {"id": each}) + "\n" for each in ids)


def send(tail):
    """Returns the ids, joined."""
    ids = ""
    while batch := tail.unsent(2):
        ids += "".join(json.loads(record.payload)["id"] for record in batch)
        tail.mark_sent(batch[-1])
    tail.save()
    return ids


def test_a_restart_goes_on_after_the_last_record_that_was_sent(journal, follow):
    append(journal, "abc")
    assert send(follow()) == "abc"
    append(journal, "de")
    assert send(follow()) == "de"


def test_the_newest_record_waits_until_the_station_has_given_it_out(journal, follow):
    announced = {"a"}
    tail = follow(is_announced=announced.__contains__)
    journal.touch()
    assert send(tail) == ""
    append(journal, "ab")
    assert send(tail) == "a"
    announced.add("b")
    assert send(tail) == "b"


@pytest.mark.parametrize("restarts", [False, True])
def test_a_journal_that_was_moved_is_finished_first(journal, follow, restarts):
    append(journal, "a")
    tail = follow()
    send(tail)
    append(journal, "bc")
    journal.rename(journal.with_name("verdicts.jsonl.1"))
    append(journal, "de")
    assert send(follow() if restarts else tail) == "bcde"


def test_a_journal_that_was_emptied_is_sent_from_its_start(journal, follow):
    append(journal, "ab")
    tail = follow()
    send(tail)
    journal.write_text("")
    append(journal, "cde")
    assert send(tail) == "cde"


def test_a_folder_that_was_copied_keeps_its_position(journal, follow, tmp_path):
    append(journal, "ab")
    send(follow())
    append(journal, "c")
    shutil.copytree(journal.parent, tmp_path / "copy")
    assert send(follow(tmp_path / "copy/verdicts.jsonl")) == "c"


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"version": 1}', "\0" * 40])
def test_a_damaged_position_sends_everything_again(journal, follow, damage):
    append(journal, "ab")
    send(follow())
    journal.with_name("position.json").write_text(damage)
    assert send(follow()) == "ab"


def test_lines_that_are_no_records_do_not_hold_up_the_rest(journal, follow):
    append(journal, "a")
    with journal.open("a") as file:
        file.write("\n{broken\n[1]\n")
    append(journal, "b")
    with journal.open("a") as file:
        file.write('{"version": 1, "id": "half')
    assert send(follow()) == "ab"


def record(journal, ids):
    """Append chained records, as a station does."""
    with closing(ChainedJournal(journal.parent, durable=False)) as chain:
        for each in ids:
            chain.append(PartResult.from_json(RECORD | {"id": each}))


@pytest.mark.parametrize("then", ["goes on", "restarts", "is restored"])
@pytest.mark.parametrize("first", ["", "a"])
def test_journals_renamed_in_quick_succession_are_all_sent(journal, follow, tmp_path, then, first):
    record(journal, first)
    tail = follow()
    assert send(tail) == first
    for name, ids in [("z", "bc"), ("y", "de"), ("x", "fg")]:
        record(journal, ids)
        journal.rename(journal.with_name(f"verdicts-{name}.jsonl"))
    record(journal, "h")
    shutil.copy(journal.with_name("verdicts-y.jsonl"), journal.with_name("verdicts-copy.jsonl"))
    if then == "is restored":
        tail = follow(shutil.copytree(journal.parent, tmp_path / "copy") / journal.name)
    assert send(follow() if then == "restarts" else tail) == "bcdefgh"


@deletes_what_is_open
def test_journals_that_leave_the_folder_are_sent_if_each_record_was_followed(journal, follow):
    tail = follow()
    for each in "abc":
        record(journal, each)
        tail.follow_path()
        journal.unlink()
    assert send(tail) == "abc"


def test_a_journal_that_is_copied_and_emptied_goes_on_in_its_copy(journal, follow):
    record(journal, "a")
    tail = follow()
    send(tail)
    record(journal, "b")
    shutil.copy(journal, journal.with_name("verdicts.jsonl.1"))
    journal.write_text("")
    record(journal, "c")
    assert send(tail) == "bc"


@deletes_what_is_open
def test_records_that_left_unsent_are_named_in_the_log(journal, follow, caplog):
    record(journal, "a")
    send(follow())
    record(journal, "bc")
    journal.unlink()
    record(journal, "d")
    assert send(follow()) == "d"
    assert "Records 2 to 3 had not been sent" in caplog.text
