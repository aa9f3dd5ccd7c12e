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
    """An argument, or the content of a file, cannot be used."""


class FileError(InputError):
    """A file cannot be used. The message has the file, the line, the cause and the cure."""

    def __init__(self, file: object, cause: str, cure: str, line: int | None = None) -> None:
        super().__init__(file, cause, cure, line)
        self.file, self.cause, self.cure, self.line = str(file), cause, cure, line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        cure = self.cure if self.cure.endswith("?") else f"{self.cure}."
        return f"{place}: {self.cause}. {cure}"


class MissingFieldError(InputError, AssertionError):
    """An operation needs a column, such as `confidence`, that the detections lack."""


class WrongTypeError(BoxwrightError, TypeError):
    """An argument is of a kind that the call does not take."""


class OutOfRangeError(BoxwrightError, IndexError):
    """An index does not fit the number of rows."""


class NotFoundError(BoxwrightError, FileNotFoundError):
    """A file or folder is not there."""


class OutputExistsError(BoxwrightError, FileExistsError):
    """Writing would replace something that is not ours to replace."""


class MissingDependencyError(BoxwrightError, ImportError):
    """An optional package is needed and not installed."""


class BoxwrightWarning(UserWarning):
    """Something that could let a bad part pass, though the call itself went through."""


def did_you_mean(given: str, known: list[str]) -> str:
    """The end of a message about a wrong name: the nearest right one, or else a list of them."""
    import difflib

    close = difflib.get_close_matches(given, known, 1)
    return (
        f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known[:20]) or 'none'}"
    )
