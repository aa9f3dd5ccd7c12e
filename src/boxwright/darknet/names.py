"""`.names` files: one class name per line, ids from 0."""

import re

from boxwright.errors import FileError
from boxwright.files import MB, StrPath, read_text

MAX_NAMES_BYTES = 2 * MB

_NUMBERED = re.compile(r"(\d{1,6})\s*[\s:,;=]\s*(\S.*)")


def read_names(path: StrPath) -> list[str]:
    """The names, with "" for an empty line between them, since Darknet gives that line an id.

    Lines that start with `# ` are notes. A list numbered from 0 (`0: scratch`) loses its numbers.
    """
    text = read_text(path, MAX_NAMES_BYTES)
    if "\0" in text:
        raise FileError(path, "is not UTF-8 text", "Save it as UTF-8")
    lines = [line.strip() for line in text.splitlines()]
    names = [line for line in lines if not line.startswith("# ")]
    while names and not names[-1]:
        names.pop()
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(numbered) > 1 and [int(m[1]) for m in numbered] == [*range(sum(map(bool, names)))]:
        names = [match[2] for match in numbered]
    return [_unquoted(name) for name in names]


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")*"', name) else name
