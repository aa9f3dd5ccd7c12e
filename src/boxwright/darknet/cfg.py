"""A `.cfg` file as sections of options, which can be edited without touching other bytes."""

import math
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from boxwright.errors import BoxwrightWarning, FileError
from boxwright.storage.files import MB, StrPath, read_bytes

MAX_CFG_BYTES = 2 * MB

_ALIASES = {
    "avg": "avgpool",
    "conv": "convolutional",
    "local_avg": "local_avgpool",
    "max": "maxpool",
    "network": "net",
}
_OPTION = re.compile(r"([^=]*=[ \t]*)([^#;\r\n]*)(.*)", re.DOTALL)


@dataclass
class Section:
    """One `[name]` block. As in Darknet, a repeated key keeps its first value.

    `values` are in lower case and without comments. `as_written` has each `key=value` as Darknet
    sees it: without spaces, but in its own letter case and with any comment.
    """

    file: Path
    name: str
    line: int
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, list[int]] = field(default_factory=dict)
    as_written: dict[str, str] = field(default_factory=dict)

    def error(self, cause: str, cure: str, key: str = "") -> FileError:
        """An error that points at the key's line, or else at the section's."""
        line = self.lines.get(key, [self.line])[0]
        return FileError(self.file, f"[{self.name}] {cause}", cure, line)

    def warn(self, cause: str, cure: str, key: str) -> None:
        """Give a warning that points at the key's line."""
        warnings.warn(str(self.error(cause, cure, key)), BoxwrightWarning, stacklevel=2)

    def word(self, key: str, known: Collection[str], default: str, otherwise: str) -> str:
        """One of the words that Darknet knows, or `default` if the key is absent.

        Darknet compares the whole rest of the line, comment and all. For any other text it goes on
        with `otherwise`, so that is what the weights were trained with.
        """
        if key not in self.as_written:
            return default
        text = self.as_written[key].partition("=")[2]
        if text in known:
            return text
        self.warn(
            f"{key}={text[:40]} is not a word that Darknet knows, so it uses {otherwise}, and so "
            "does Boxwright",
            "To use another, write the word alone and in lower case, and train again",
            key,
        )
        return otherwise

    def numbers(self, key: str) -> list[float]:
        """A comma-separated list; empty if the key is absent."""
        text = self.values.get(key, "").strip(",")
        try:
            numbers = [float(item) for item in text.split(",")] if text else []
            if all(math.isfinite(number) and abs(number) < 1e9 for number in numbers):
                return numbers
        except ValueError:
            pass
        raise self.error(f"{key}={text[:40]} is not a number", "Correct the value", key)

    def integers(self, key: str) -> list[int]:
        """A comma-separated list of whole numbers."""
        numbers = self.numbers(key)
        if any(number % 1 for number in numbers):
            raise self.error(f"{key} is not a whole number", "Correct the value", key)
        return [int(number) for number in numbers]

    def number(self, key: str, default: float | None = None) -> float:
        """One number. Without a default the key must be there."""
        numbers = self.numbers(key)
        if len(numbers) > 1:
            raise self.error(f"{key} takes one number", "Write decimals with a point", key)
        if numbers:
            return numbers[0]
        if default is None:
            raise self.error(f"has no {key}", f"Add a line {key}=...", key)
        return default

    def integer(self, key: str, default: int | None = None, *, least: int = 0) -> int:
        """One whole number, `least` or more."""
        number = self.number(key, default)
        if number % 1 or number < least:
            raise self.error(
                f"{key}={number:g} is not a whole number of {least} or more", "Correct it", key
            )
        return int(number)


@dataclass(frozen=True)
class Cfg:
    """The lines of a file, and the sections that they spell."""

    path: Path
    lines: list[bytes]
    sections: list[Section]

    def edited(self, changes: Mapping[int, Mapping[str, str]]) -> bytes:
        """The file with new values, given by section number. A missing key gets a new line."""
        lines = [line.decode("latin-1") for line in self.lines]
        for number, values in changes.items():
            section = self.sections[number]
            for key, value in values.items():
                if section.values.get(key) == value.replace(" ", ""):
                    continue
                for line in section.lines.get(key, []):
                    lines[line - 1] = _with_value(lines[line - 1], value)
                if key not in section.lines:
                    heading = lines[section.line - 1]
                    newline = "\r\n" if "\r" in lines[0] else "\n"
                    ending = "" if heading.endswith(("\r", "\n")) else newline
                    lines[section.line - 1] = f"{heading}{ending}{key}={value}{newline}"
        return "".join(lines).encode("latin-1")


def _with_value(line: str, value: str) -> str:
    match = _OPTION.fullmatch(line)
    assert match is not None
    before, old, after = match.groups()
    return before + value + old[len(old.rstrip()) :] + after


def read_cfg(path: StrPath, content: bytes | None = None) -> Cfg:
    """Parse a `.cfg`, or its `content`. Its syntax is ASCII; comments may be in any encoding."""
    file = Path(path)
    content = read_bytes(file, MAX_CFG_BYTES) if content is None else content
    lines = content.splitlines(keepends=True)
    sections: list[Section] = []
    for number, raw in enumerate(lines, 1):
        written = "".join(raw.decode("utf-8-sig", "replace").split())
        text = re.split("[#;]", written, maxsplit=1)[0].lower()
        if text.startswith("[") and text.endswith("]"):
            sections.append(Section(file, _ALIASES.get(text[1:-1], text[1:-1]), number))
        elif "=" in text and sections:
            key, value = text.split("=", 1)
            sections[-1].values.setdefault(key, value)
            sections[-1].as_written.setdefault(key, written)
            sections[-1].lines.setdefault(key, []).append(number)
        elif text:
            raise FileError(
                file,
                f"{text[:40]!r} is neither a [section] nor a key=value under one",
                "Pass a Darknet .cfg saved as UTF-8, and start comments with #",
                number,
            )
    if not sections or sections[0].name != "net":
        raise FileError(file, "does not start with a [net] section", "Pass a Darknet .cfg")
    return Cfg(file, lines, sections)
