"""What is wrong with a dataset, said so that a person can mend it."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from boxwright.errors import FileError, NotFoundError

Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing that is wrong with a dataset (an error), or suspect in it (a warning).

    `image` is the path of the image concerned, if there is one.

    Notes:
        These kinds are errors:

        - `unreadable-image`, `unreadable-label`: the file cannot be read. A type such as GIF is
          only a warning.
        - `bad-line`, `bad-record`, `bad-mask`, `bad-class`, `bad-size`: a malformed label.
        - `pixel-coordinates`, `normalised-coordinates`: pixels in place of shares of the image, or
          the reverse.
        - `no-labels`, `misnamed-folder`: no labels, or labels where they would not be found.
        - `two-labels`, `two-images`: labels and images do not pair one to one.
        - `unknown-image`: a label or prediction for an image that the dataset lacks.
        - `darknet-layout`, `ultralytics-layout`: that trainer would not find the labels.

        These are errors or warnings, by the harm that they do:

        - `missing-image`, `size-mismatch`: an image is not there, or has another size than stated.
        - `names`: the class names have gaps, repeats or a wrong count.
        - `implausible-columns`: predictions fit far better with their columns in another order.
        - `darknet-misreads`, `darknet-drops`, `ultralytics-misreads`, `ultralytics-drops`: that
          trainer would misread or skip a label or an image.

        These are warnings:

        - `unlabelled-image`, `only-a-note`, `only-a-tag`, `track-gap`: an image counts as
          unlabelled.
        - `unmarked-defect`: an empty label in a folder of bad parts.
        - `orphan-label`, `shared-label`: a label file has no image, or two.
        - `stray-images`, `unlisted-images`, `nested-export`, `two-formats`: files were not loaded.
        - `missing-file`, `missing-split`, `unknown-key`, `split-leak`: a fault in `.data`,
          `data.yaml` or the lists of images.
        - `keypoints`, `title-line`, `odd-polygon`, `odd-mask`, `embedded-image`,
          `confidence-column`: unusual labels, which may have been misread.
        - `shifted-classes`, `unknown-class`, `absent-clip`, `failed-frame`: predictions that do not
          match or cover the truth.
        - `outside-image`: a box passes the edge by over 1 pixel and over 0.1% of the side.
        - `zero-size`, `tiny-box`: a box has no area; or it is at most 3 pixels both ways, or under
          1 either way.
        - `duplicate-box`, `class-conflict`: two boxes have an IoU over 0.9.
        - `empty-labels`, `empty-class`: the dataset or a class has no box.
        - `rare-class`: a class has under 10 boxes, and under 5% of the commonest class's.
        - `odd-size`: an image lacks the size that at least 4 images and 80% of its clip have.
        - `duplicate-image`, `near-duplicate-image`: the same image lies in another clip or split,
          or a copy has another number of boxes.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("project/monday/labels/part_1.txt").write_text("0 0.5")
        >>> problem = bw.check_dataset("project")[0]
        >>> problem.severity, problem.line
        ('error', 1)
    """

    file: str
    line: int | None
    kind: str
    severity: Severity
    message: str
    cure: str
    image: str | None = None

    @classmethod
    def from_error(
        cls, error: FileError | NotFoundError, kind: str, file: str, image: str | None = None
    ) -> Self:
        """The problem that an exception about `file` describes."""
        if isinstance(error, FileError):
            return cls(error.file, error.line, kind, "error", error.cause, error.cure, image)
        return cls(file, None, kind, "error", "is not there", "Restore the file", image)

    def as_error(self) -> FileError:
        """The exception that says the same."""
        return FileError(self.file, self.message, self.cure, self.line)

    def as_json(self) -> dict[str, Any]:
        """Return the problem as `check --json` lists it, beside `format`, `images` and `boxes`.

        Keys:
            - `file`, `line`: where it is. The line may be null.
            - `kind`, `severity`: one of the kinds above, and `error` or `warning`.
            - `message`, `cure`: what is wrong, and what to do.
        """
        keys = ("file", "line", "kind", "severity", "message", "cure")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        return str(self.as_error())


def worst_first(problems: list[Problem]) -> list[Problem]:
    """Errors, then warnings, each by file and line."""
    return sorted(problems, key=lambda p: (p.severity != "error", p.file, p.line or 0, p.kind))
