"""Rewording the library's messages for the command line, where arguments are flags.

The library writes an argument in backticks, as in "give `max_escape`" or "pass `force=True`".
While a command runs, those that it has a flag for are shown as `--max-escape` and `--force`.
In a command that it advises, it writes RECIPE or MODEL for a path that it does not know.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from boxwright.errors import as_typed

_ARGUMENT = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`\n]+))?`")


class _Flag(NamedTuple):
    name: str
    opposite: str | None
    takes_value: bool


# Threads of a running command print too, so this belongs to the process and not to a context.
_flags_by_argument: dict[str, _Flag] = {}
_typed_by_placeholder: dict[str, str] = {}


@contextmanager
def flags_of(parameters: Iterable[Any]) -> Iterator[None]:
    """Word messages for the command that has these parameters.

    An argument stands for a flag if it has the flag's name, or that of the command's parameter.
    """
    before = dict(_flags_by_argument)
    for parameter in parameters:
        name = max(parameter.opts, key=len)
        if name.startswith("-"):
            opposite = max(parameter.secondary_opts, key=len, default=None)
            flag = _Flag(name, opposite, takes_value=not parameter.is_flag)
            _flags_by_argument[name.lstrip("-").replace("-", "_")] = flag
            _flags_by_argument[parameter.name] = flag
    try:
        yield
    finally:
        _flags_by_argument.clear()
        _flags_by_argument.update(before)
        _typed_by_placeholder.clear()


def fill_in(placeholder: str, *words: object) -> None:
    """Have advice give what the user typed, such as `--model best.onnx` for `--model MODEL`."""
    _typed_by_placeholder[placeholder] = as_typed(*words)


def with_flags(text: str) -> str:
    """Put the running command's flags in the place of the arguments that a text names."""
    for placeholder, typed in _typed_by_placeholder.items():
        text = text.replace(placeholder, typed)
    return _ARGUMENT.sub(_as_flag, text)


def _as_flag(argument: re.Match[str]) -> str:
    flag, value = _flags_by_argument.get(argument["name"]), argument["value"]
    if flag is None:
        return argument[0]
    if value is None:
        return flag.name
    if flag.takes_value:
        return f"{flag.name} {_as_word(value)}"
    if value == "False":
        return flag.opposite or f"no {flag.name}"
    return flag.name


def _as_word(value: str) -> str:
    """Write a Python value as it is typed in a shell."""
    if value == "None":
        return "none"
    if size := re.fullmatch(r"\((\d+), (\d+)\)", value):
        return f"{size[1]}x{size[2]}"
    plain_word = re.fullmatch(r"""["']([\w.,/-]+)["']""", value)
    return plain_word[1] if plain_word else value
