"""Every error that Boxwright raises on purpose. Each is also the built-in one would expect."""


class BoxwrightError(Exception):
    """The base of every error that Boxwright raises on purpose.

    Each such error is also the built-in that one would expect, such as `ValueError` or
    `FileNotFoundError`.

    Examples:
        >>> try:
        ...     bw.load_dataset("nowhere")
        ... except bw.BoxwrightError as error:
        ...     print(error)
        nowhere: no such file or folder
    """


class InputError(BoxwrightError, ValueError):
    """An argument, or the content of a file, cannot be used.

    Examples:
        >>> bw.Detections([[0, 0, 10]])
        Traceback (most recent call last):
        boxwright.errors.InputError: ...
    """


class FileError(InputError):
    """A file cannot be used. The message has the file, the line, the cause and the cure.

    Examples:
        >>> try:
        ...     bw.read_image("recipe.toml")
        ... except bw.FileError as error:
        ...     print(error.file)
        recipe.toml
    """

    def __init__(self, file: object, cause: str, cure: str, line: int | None = None) -> None:
        super().__init__(file, cause, cure, line)
        self.file, self.cause, self.cure, self.line = str(file), cause, cure, line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        cure = self.cure if self.cure.endswith("?") else f"{self.cure}."
        return f"{place}: {self.cause}. {cure}"


class MissingFieldError(InputError, AssertionError):
    """An operation needs a column, such as `confidence`, that the detections lack.

    Examples:
        >>> bw.Detections([[0, 0, 10, 10]]).with_nms()
        Traceback (most recent call last):
        boxwright.errors.MissingFieldError: NMS ranks boxes by confidence, and confidence is None
    """


class WrongTypeError(BoxwrightError, TypeError):
    """An argument is of a kind that the call does not take.

    Examples:
        >>> bw.Detections.fuse("boxes")
        Traceback (most recent call last):
        boxwright.errors.WrongTypeError: fuse takes one Detections for each source, as in fuse(a, b)
    """


class OutOfRangeError(BoxwrightError, IndexError):
    """An index does not fit the number of rows.

    Examples:
        >>> bw.Detections.empty()[0]
        Traceback (most recent call last):
        boxwright.errors.OutOfRangeError: ...
    """


class NotFoundError(BoxwrightError, FileNotFoundError):
    """A file or folder is not there.

    Examples:
        >>> bw.read_image("nowhere.png")
        Traceback (most recent call last):
        boxwright.errors.NotFoundError: nowhere.png: no such file
    """


class OutputExistsError(BoxwrightError, FileExistsError):
    """Writing would replace something that is not ours to replace.

    Examples:
        >>> exported = bw.export_dataset("project", "copy", "coco")
        >>> bw.export_dataset("project", "copy", "coco")
        Traceback (most recent call last):
        boxwright.errors.OutputExistsError: ...
    """


class MissingDependencyError(BoxwrightError, ImportError):
    """An optional package is needed and not installed.

    Examples:
        >>> try:
        ...     model = bw.load_model("plates.onnx")
        ... except bw.MissingDependencyError as error:
        ...     print(error)  # It names the extra to install.
    """


class BoxwrightWarning(UserWarning):
    """Something that could let a bad part pass, though the call itself went through.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=bw.BoxwrightWarning):
        ...     model = bw.load_model("plates.onnx")  # A doubt about it would now raise.
    """


def did_you_mean(given: str, known: list[str]) -> str:
    """The end of a message about a wrong name: the nearest right one, or else a list of them."""
    import difflib

    close = difflib.get_close_matches(given, known, 1)
    return (
        f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known[:20]) or 'none'}"
    )


def as_typed(*words: object) -> str:
    """Write a command, for a message, so that it can be pasted into this system's shell."""
    import os
    import shlex
    import subprocess

    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
