import shutil
from dataclasses import replace

import pytest

from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.result import WITHDRAWS
from boxwright.records.chain import ChainedJournal
from boxwright.records.joined_journal import JournalChangedError
from boxwright.records.recall import JudgedBy, Recall
from boxwright.station.tickets import bare_error

WRONG = JudgedBy(1, "a" * 64, "b" * 64)
SOUND = JudgedBy(1, "c" * 64, "b" * 64)


def record(folder, part, version=WRONG, verdict="PASS", **tags):
    result = replace(
        bare_error(part, Fault(Cause.DEADLINE_MISSED, "late")),
        verdict=verdict,
        recipe_sha256=version.recipe_sha256,
        model_sha256=version.model_sha256,
        tags={"job": version.job, **tags},
    )
    journal = ChainedJournal(folder, durable=False)
    try:
        return journal.append(result)
    finally:
        journal.close()


def recalled(folder):
    recall = Recall.find(folder, WRONG)
    return [result.part for result in recall.results()], " ".join(recall.doubts)


def test_only_passes_of_that_recipe_and_model_are_listed_from_every_time_it_was_in_use(tmp_path):
    record(tmp_path, "first time")
    record(tmp_path, "failed", verdict="FAIL")
    record(tmp_path, "other recipe", SOUND)
    record(tmp_path, "other model", WRONG._replace(model_sha256="d" * 64))
    record(tmp_path, "other job", WRONG._replace(job=2))
    record(tmp_path, "second time")
    assert recalled(tmp_path) == (["first time", "second time"], "")
    assert Recall.find(tmp_path, WRONG).other_jobs == {"2": 1}


def test_a_pass_that_was_taken_back_is_not_listed(tmp_path):
    late = record(tmp_path, "late")
    record(tmp_path, "late", verdict="ERROR", **{WITHDRAWS: late.id})
    assert recalled(tmp_path) == ([], "")


def test_renamed_journals_are_read_and_a_copy_counts_once(tmp_path):
    record(tmp_path, "old")
    (tmp_path / "verdicts.jsonl").rename(tmp_path / "verdicts.jsonl.1")
    record(tmp_path, "new")
    shutil.copy(tmp_path / "verdicts.jsonl", tmp_path / "copy of verdicts.jsonl")
    assert recalled(tmp_path) == (["old", "new"], "")


@pytest.mark.parametrize("gone", [0, 1, 2])
def test_records_that_have_left_the_folder_are_counted_wherever_they_stood(tmp_path, gone):
    for number in range(3):
        record(tmp_path, f"{number}a")
        record(tmp_path, f"{number}b", SOUND)
        name = "archived" if number == gone else f"verdicts.jsonl.{number}"
        (tmp_path / "verdicts.jsonl").rename(tmp_path / name)
    parts, doubts = recalled(tmp_path)
    assert parts == [f"{number}a" for number in range(3) if number != gone]
    assert doubts.startswith("2 record(s) from ")
    assert ("after" in doubts, "before" in doubts) == (gone > 0, gone < 2)


@pytest.mark.parametrize(("old", "new"), [(b"aaaa", b"aaab"), (b"PASS", b"FAIL"), (b"{", b"")])
def test_a_line_that_damage_has_hidden_from_the_list_is_a_doubt(tmp_path, old, new):
    record(tmp_path, "hidden")
    record(tmp_path, "whole")
    journal = tmp_path / "verdicts.jsonl"
    journal.write_bytes(journal.read_bytes().replace(old, new, 1))
    parts, doubts = recalled(tmp_path)
    assert parts == ["whole"]
    assert "1 line(s) of verdicts.jsonl are damaged" in doubts


def test_a_journal_that_is_replaced_while_the_list_is_read_raises(tmp_path):
    record(tmp_path, "listed")
    recall = Recall.find(tmp_path, WRONG)
    (tmp_path / "verdicts.jsonl").rename(tmp_path / "verdicts.jsonl.1")
    record(tmp_path, "another")
    with pytest.raises(JournalChangedError):
        list(recall.results())
