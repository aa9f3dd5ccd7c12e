import pytest

from boxwright.storage.journal import Journal, read_records

FIRST, SECOND = b'{"version": 1, "n": 1}', b'{"version": 1, "n": 2}'


@pytest.mark.parametrize(("tail", "kept"), [(b"", [1]), (SECOND[:9], [1]), (SECOND, [1, 2])])
def test_only_a_cut_off_record_is_dropped(tmp_path, tail, kept):
    (file := tmp_path / "r.jsonl").write_bytes(FIRST + b"\n" + tail)
    assert [record["n"] for record in read_records(file, 1)] == kept
    with Journal(file) as journal:
        journal.append({"version": 1, "n": 3})
    assert [record["n"] for record in read_records(file, 1)] == [*kept, 3]


def test_other_line_ends_are_refused_and_never_cut_away(tmp_path):
    (file := tmp_path / "r.jsonl").write_bytes(content := FIRST + b"\r" + SECOND + b"\r")
    with Journal(file), pytest.raises(ValueError, match="not a Boxwright record"):
        list(read_records(file, 1))
    assert file.read_bytes().startswith(content)


def test_a_second_writer_is_refused(tmp_path):
    with Journal(tmp_path / "r.jsonl"), pytest.raises(FileExistsError, match="another run"):
        Journal(tmp_path / "r.jsonl")
