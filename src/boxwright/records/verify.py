"""`verify_records`: checks that an output folder is as it was written."""

import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxwright.errors import NotFoundError
from boxwright.inspection.result import ImageRecord
from boxwright.progress import Progress, silent
from boxwright.records import pictures, recipe_archive
from boxwright.records.chain import (
    HEAD_NAME,
    ChainHead,
    journals_beside,
    journals_in_order,
    noted_head,
)
from boxwright.records.chain_check import (
    ChainCheck,
    CheckedLine,
    ProblemList,
    RecordProblem,
    checked_lines,
)
from boxwright.records.journal import FILE_NAME, no_journal_error, output_folder
from boxwright.records.originals import original_path, read_original
from boxwright.storage.files import StrPath
from boxwright.threads import map_ahead

VERSION = 1

CANNOT_PROVE = (
    "A chain cannot prove that a verdict was right, that every part was inspected, or that the "
    "clock was true. Whoever can write to the folder can cut the chain short or make a new one. "
    "Only a head that you keep out of their reach shows that, and only up to its record."
)


@dataclass(frozen=True)
class Verification:
    """The state of an output folder. It is true only if there is a chain, and no problem.

    Attributes:
        problems: the first of them. Those of the chain lead, in the order of the journal.
        problem_count: how many there are in all.
        chained, unchained: the records that fit their own hash, and those of release 0.1.
        head: the last record's number and hash, to keep elsewhere. None unless all is whole.
        vouched: the number of the last record that a head which you gave has confirmed, or 0.
        journals: the files that were read, the oldest first.
        originals: how many are "whole", "changed" and "gone".
        pictures: how many are "present" and "gone". Records hold no hash of a picture.
        recipes: how many are "whole", "changed" and "gone".
        notes: what is worth knowing, and is no fault.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> bool(bw.verify_records("line1"))
        True
    """

    problems: tuple[RecordProblem, ...]
    problem_count: int
    chained: int
    unchained: int
    head: str | None
    vouched: int
    journals: tuple[Path, ...]
    originals: dict[str, int]
    pictures: dict[str, int]
    recipes: dict[str, int]
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.chained > 0 and not self.problem_count

    def as_json(self) -> dict[str, Any]:
        """Return what `verify --json` prints.

        Keys:
            - `version`: 1.
            - `whole`: whether there is a chain, and no problem.
            - `head`, `vouched`, `chained`, `unchained`, `problem_count`, `journals`, `originals`,
              `pictures`, `recipes`, `notes`: as the attributes.
            - `problems`: the first hundred, each with `kind`, `file`, `line`, `part` and `message`.
            - `cannot_prove`: what no check of a chain can show, in words.
        """
        return {
            "version": VERSION,
            "whole": bool(self),
            "head": self.head,
            "vouched": self.vouched,
            "chained": self.chained,
            "unchained": self.unchained,
            "problem_count": self.problem_count,
            "problems": [problem.as_json() for problem in self.problems],
            "journals": list(map(str, self.journals)),
            "originals": self.originals,
            "pictures": self.pictures,
            "recipes": self.recipes,
            "notes": list(self.notes),
            "cannot_prove": CANNOT_PROVE,
        }


def verify_records(
    folder: StrPath,
    *,
    head: str | Iterable[str] = (),
    earlier: StrPath | Iterable[StrPath] = (),
    after: str | None = None,
    progress: Progress = silent,
) -> Verification:
    """Find the records that were changed, removed or inserted, and check the files they name.

    Nothing is written, and the line may be running. The result is true only if all is whole.

    Args:
        folder: the output folder of a station, an `Inspector` or `inspect`.
        head: the `head` of an earlier check, or several. Without one, a chain that was cut short or
            made anew with care looks whole.
        earlier: journals that were moved out of the folder. Those in it are found.
        after: the head of earlier journals that are not to be read. The chain must go on from it.
        progress: a function such as `tqdm`, to show how far the reading is.

    Returns:
        The verification. It lists the `problems`, and its `head` is the value to keep elsewhere for
            the next check.

    Notes:
        A problem is of one of these kinds:

        - `changed`: a line is damaged, or a record does not fit its hash, has lost its chain, or
          is not the one that the next record was written after.
        - `removed`: records are missing before this line, or from the end.
        - `inserted`: a line is no part of the chain, or is repeated or out of order.
        - `original`: a kept original is not the image that was judged.
        - `recipe`: an archived recipe, its fixture's image or a reference part is changed or gone.

        Originals and pictures that are gone are counted, and are no problem, since a station
        deletes old ones. A note says if originals are gone while older ones of their kind remain.

        The folder's `chain.json` has `version` (1) and the `head`. It shows a journal that was cut
        short, and lets the chain go on in a new journal.

        Records of release 0.1 have no chain. They are counted as `unchained`, and nothing is proven
        of them. A record counts as such only if it has none but 0.1's keys and stands before
        record 1. The `previous` of record 1 is then the SHA-256 of the last such line, without its
        newline.

    Examples:
        >>> from pathlib import Path
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("good.jpg", part="SN-1")
        >>> head = bw.verify_records("line1").head
        >>> journal = Path("line1/verdicts.jsonl")
        >>> _ = journal.write_text(journal.read_text().replace("SN-1", "SN-2"))
        >>> problem = bw.verify_records("line1", head=head).problems[0]
        >>> problem.kind, problem.place.line
        ('changed', 1)
    """
    folder = output_folder(folder)
    kept = [ChainHead.parse(text) for text in ([head] if isinstance(head, str) else head or ())]
    start = None if after is None else ChainHead.parse(after)
    named = [Path(earlier)] if isinstance(earlier, str | os.PathLike) else list(map(Path, earlier))
    for file in named:
        if not file.is_file():
            raise NotFoundError(f"{file}: no such file. Name a journal that was moved away")
    noted = _steady_head(folder)  # It is read first, so a running line is never behind it.
    current = folder / FILE_NAME
    others = [
        file for file in (*named, *journals_beside(current)) if file.resolve() != current.resolve()
    ]
    journals = journals_in_order(current, others, start)
    if not (journals or noted or kept):
        raise no_journal_error(folder)

    chain, files = ChainCheck(start, kept, noted), _KeptFiles(folder)
    lines = itertools.chain.from_iterable(map(checked_lines, journals))
    files.check(_checked(chain, progress(lines, "Verifying", None)))
    chain.finish(current)

    problem_count = chain.problems.count + files.problems.count
    unused = {file.resolve() for file in others} - {file.resolve() for file in journals}
    return Verification(
        problems=(*chain.problems.first, *files.problems.first),
        problem_count=problem_count,
        chained=chain.chained,
        unchained=chain.unchained,
        head=str(chain.head) if chain.chained and not problem_count else None,
        vouched=chain.vouched,
        journals=tuple(journals),
        originals=dict(files.originals),
        pictures=dict(files.pictures),
        recipes=dict(files.recipes),
        notes=tuple(_notes(chain, files, noted, start, sorted(unused))),
    )


class _KeptFiles:
    """Counts the files by their state.

    Attributes:
        gaps: the originals that are gone between two of their kind that are there. A budget takes
            the oldest samples, and the oldest evidence.
    """

    def __init__(self, folder: Path) -> None:
        self.problems = ProblemList()
        self.originals = Counter(whole=0, changed=0, gone=0)
        self.pictures = Counter(present=0, gone=0)
        self.recipes = Counter(whole=0, changed=0, gone=0)
        self.gaps = 0
        self._folder = folder
        self._known_recipes = {""}  # No recipe has seen a part that came while no job was loaded.

    def check(self, lines: Iterable[CheckedLine]) -> None:
        """Check what these lines name. Originals are read on several cores."""
        gone_since_last: dict[bool, int] = {}
        for line, image, state in map_ahead(self._state_of, self._named_originals(lines)):
            self.originals[state] += 1
            is_sample = bool(line.result)
            if state != "gone":
                self.gaps += gone_since_last.get(is_sample, 0)
                gone_since_last[is_sample] = 0
            elif is_sample in gone_since_last:
                gone_since_last[is_sample] += 1
            if state == "changed":
                message = f"{image.original} is not the image that was judged"
                self.problems.add("original", line.place, line.part, message)

    def _named_originals(
        self, lines: Iterable[CheckedLine]
    ) -> Iterator[tuple[CheckedLine, ImageRecord]]:
        """The recipes and pictures are checked on the way."""
        for line in lines:
            if line.result is None or not (line.link or line.is_old):
                continue
            if line.link is not None:
                self._check_recipe(line, str(line.result.recipe_sha256))
            for image in line.result.images:
                if image.picture:
                    path = self._folder / pictures.FOLDER_NAME / Path(str(image.picture)).name
                    self.pictures["present" if path.is_file() else "gone"] += 1
                if image.original:
                    yield line, image

    def _check_recipe(self, line: CheckedLine, sha256: str) -> None:
        if sha256 in self._known_recipes:
            return
        self._known_recipes.add(sha256)
        found = recipe_archive.archived_hash(self._folder, sha256)
        self.recipes["whole" if found == sha256 else "changed" if found else "gone"] += 1
        if found != sha256:
            state = "is not what judged this part" if found else "is missing"
            message = f"{recipe_archive.FOLDER_NAME}/{sha256} {state}"
            self.problems.add("recipe", line.place, line.part, message)

    def _state_of(
        self, named: tuple[CheckedLine, ImageRecord]
    ) -> tuple[CheckedLine, ImageRecord, str]:
        line, image = named
        try:
            path = original_path(self._folder, image)
            if path is None:
                return line, image, "gone"
            if hashlib.sha256(path.read_bytes()).hexdigest() == image.sha256:
                return line, image, "whole"
            frame = read_original(self._folder, image)  # A camera's frame has its pixels' hash.
        except FileNotFoundError:  # A running station has just made room.
            return line, image, "gone"
        except (ValueError, EOFError):
            return line, image, "changed"
        if frame is None:
            return line, image, "gone"
        return line, image, "whole" if frame.sha256 == image.sha256 else "changed"


def _steady_head(folder: Path) -> ChainHead | None:
    """A running line writes the note in place, so one reading could be half of two notes."""
    noted = noted_head(folder)
    while (again := noted_head(folder)) != noted:
        noted = again
    return noted


def _checked(chain: ChainCheck, lines: Iterable[CheckedLine]) -> Iterator[CheckedLine]:
    for line in lines:
        chain.add(line)
        yield line


def _notes(
    chain: ChainCheck,
    files: _KeptFiles,
    noted: ChainHead | None,
    after: ChainHead | None,
    unused: list[Path],
) -> Iterator[str]:
    if chain.unchained:
        yield (
            f"{chain.unchained:,} record(s) are unchained, as those of release 0.1 are. "
            "Nothing shows whether they were changed."
        )
    if after is not None:
        yield f"The records up to number {after.number:,} were not read, as you asked."
    if chain.chained and noted is None:
        yield f"{HEAD_NAME} is missing or damaged, so only a head of yours can show a cut end."
    if files.gaps:
        yield (
            f"{files.gaps:,} original(s) are gone although older ones of their kind are there, "
            "so the budget did not take them. They were deleted, or a kill or a full disk kept "
            "them from the disk."
        )
    for file in unused:
        yield f"{file} was not read, since the chain does not lead back to it."
