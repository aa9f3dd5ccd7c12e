import pytest

from boxwright.station import rehearsal


@pytest.fixture(autouse=True)
def short_rehearsals(monkeypatch):
    """`--check` times each job on the fewest parts."""
    monkeypatch.setattr(rehearsal, "_SECONDS", 0)
