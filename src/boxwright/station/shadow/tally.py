"""`Tally`: how a shadow has fared since its live job was loaded."""

from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass
class Tally:
    """Each part of the live job ends in one of the counts.

    Attributes:
        job, name: the shadow's number and name.
        state: it is "failed" while it waits to be loaded again.
        problem: why it failed the last time. This stays once it runs again.
        agreed: parts with the same verdict from both.
        would_fail: parts that passed, and that the shadow failed.
        would_pass: parts that failed, and that the shadow passed.
        errors: parts that only the shadow could not judge.
        shed: parts that it was not given, or gave no answer on.
        skipped: the live job's ERRORs, whose images may be missing or another part's.
    """

    job: int
    name: str
    state: Literal["loading", "running", "failed"] = "loading"
    problem: str | None = None
    agreed: int = 0
    would_fail: int = 0
    would_pass: int = 0
    errors: int = 0
    shed: int = 0
    skipped: int = 0

    def add(self, live_verdict: str, verdict: str | None) -> None:
        """Count a part that the shadow has judged."""
        if verdict == live_verdict:
            self.agreed += 1
        elif verdict == "FAIL":
            self.would_fail += 1
        elif verdict == "PASS":
            self.would_pass += 1
        else:
            self.errors += 1

    def as_json(self) -> dict[str, Any]:
        """Return the status's section `shadow`."""
        stated = asdict(self)
        disagreed = stated["would_fail"] + stated["would_pass"] + stated["errors"]
        return stated | {"compared": stated["agreed"] + disagreed, "disagreed": disagreed}
