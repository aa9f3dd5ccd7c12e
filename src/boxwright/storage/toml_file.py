"""Reading a TOML file into a `Table`. A mistake is reported with its line."""

import hashlib
import re
import tomllib
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from boxwright.errors import FileError
from boxwright.storage.files import MB, StrPath, decode_text, read_bytes
from boxwright.storage.tables import SettingError, Table

MAX_BYTES = 2 * MB

T = TypeVar("T", bound=Table)

_COMMENT_OR_TEXT = re.compile(r""" "(\\.|[^"\\])*" | '[^']*' | \#.* """, re.VERBOSE)
# What a line shows outside its texts and comments, and the cure. The first that fits is given.
_TYPING_MISTAKES = (
    (r"^\s*```", "Remove the line of backticks, which was copied with the text"),
    (r"^\s*(;|//)|\s//", "Begin a comment with #"),
    (r"""["']""", "Close the quotes on this line"),
    (r"^\s*[\w.-]+\s*:", "Write key = value, with = and not a colon"),
    (r"=\s*$", "Give the key a value, or remove it"),
    (r"=\s*-?\d+,\d+\s*$", "Write decimals with a point"),
    (r"[=,\[\s]-?\.\d|\d\.(?!\d)", "Write a digit on each side of the point, as in 0.5"),
    (r"(?i)=\s*(true|false|yes|no|on|off)\s*$", "Write true or false, in small letters"),
    (r"=\s*-?[\d.]+\s*(%|[a-z]{1,3})\s*$", "Write the number alone, with no unit or %"),
    (r"=\s*-?0\d+\s*$", "Write the number without its leading zeros"),
    (r"=\s*[^\s\[{]", "Put text in quotes, and write a number as in 1500 or 0.5"),
    (r"^\s*\[+[^\],]*\w\s+\w", 'Put a name with spaces in quotes, as in [classes."pin hole"]'),
)


@dataclass(frozen=True)
class TomlFile:
    """A file as it was at one moment. It is read once, so its text and its hash always agree."""

    path: Path
    text: str
    sha256: str
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read the file."""
        return cls.of(path, read_bytes(path, MAX_BYTES))

    @classmethod
    def of(cls, path: StrPath, content: bytes) -> Self:
        """Take the content of a file that has been read already."""
        sha256 = hashlib.sha256(content).hexdigest()
        return cls(Path(path), decode_text(content, path), sha256, content)

    @classmethod
    def draft(cls, path: StrPath, text: str) -> Self:
        """Give what `read` would, once this text has been written there."""
        content = text.encode()
        return cls(Path(path), text, hashlib.sha256(content).hexdigest(), content)

    def values(self) -> dict[str, Any]:
        """Give what is written in it, checked for nothing but TOML's syntax."""
        try:
            return tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise self._syntax_error(str(error)) from None

    def parse(
        self, table: type[T], version: int, edit: Callable[[dict[str, Any]], None] | None = None
    ) -> T:
        """Check that the file has this version and, after any `edit`, fits the table. Return it."""
        values = self.values()
        stated = values.pop("version", None)
        if stated is None:
            cure = f"Write version = {version} above its first table"
            raise FileError(self.path, "states no version", cure)
        if stated != version:
            cure = f"Write version = {version}, without quotes. A later one needs a later Boxwright"
            raise FileError(self.path, f"has version {stated!r}", cure)
        if edit is not None:
            edit(values)
        try:
            return table.checked(**values)
        except SettingError as mistake:
            raise self.error(mistake) from None

    def error(self, mistake: SettingError) -> FileError:
        """The mistake as an error that names this file and, where it can be found, the line."""
        cause = f"{mistake.name} {mistake.cause}"
        return FileError(self.path, cause, mistake.cure, self._line_of(mistake.place))

    def _syntax_error(self, complaint: str) -> FileError:
        """Name the likely cause, from the line at which the parser stopped."""
        lines = self.text.rstrip().split("\n")
        position = re.search(r"at line (\d+)", complaint)
        number = min(int(position[1]), len(lines)) if position else None
        cure = _cure_for(complaint, lines[number - 1 if number else -1].removesuffix("\r"))
        return FileError(self.path, f"is not valid TOML: {complaint}", cure, number)

    def _line_of(self, place: tuple[str | int, ...]) -> int | None:
        """Look for each step of the place after the one before. The TOML parser keeps no lines."""
        found, start = None, 0
        for number, step in enumerate(place):
            if isinstance(step, int):
                continue
            following = place[number + 1 : number + 2]
            repeat = following[0] if following and isinstance(following[0], int) else 0
            name = re.escape(step)
            heading_or_key = rf"(?m)^[ \t]*(\[[^#\n]*?|[\"']?)(?<![\w-]){name}(?![\w-])"
            matches = list(re.compile(heading_or_key).finditer(self.text, start))
            if matches:
                is_heading = matches[0][1].startswith("[")
                found = matches[min(repeat, len(matches) - 1) if is_heading else 0]
                start = found.start()
        return None if found is None else self.text.count("\n", 0, found.end()) + 1


def _cure_for(complaint: str, line: str) -> str:
    if "\r" in line:
        return "Its lines end in a carriage return alone. Save it with LF or CRLF line ends"
    if "\0" in line:
        return "Save it as UTF-8"
    if re.search(r"overwrite|twice|redefine|Duplicate", complaint):
        return "This key or table is there already. Write each once"
    if "\\" in line and re.search(r"(?i)unescaped|hex value|escaped character", complaint):
        return "Put text with backslashes, such as a Windows path or a pattern, in single quotes"
    bare = _COMMENT_OR_TEXT.sub(lambda found: "" if found[0][0] == "#" else "[]", line)
    odd = next((each for each in bare if not each.isascii()), None)
    if odd is not None and not odd.isalpha():
        name = unicodedata.name(odd, "odd character").lower()
        return "Use straight quotes" if "quotation" in name else f"Retype the {name} on this line"
    for pattern, cure in _TYPING_MISTAKES:
        if re.search(pattern, bare):
            return cure
    if odd is not None:
        return f"Put a name with {odd} in quotes"
    return "Check the brackets and commas, here and on the line before"
