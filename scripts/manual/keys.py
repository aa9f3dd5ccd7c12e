"""The page of every key in a recipe, a station's file and a record, made from their schemas.

A key's meaning is its entry under "Attributes:" in the docstring of its class, or else in that of
the nearest base class that has one.
"""

import dataclasses
import inspect
import json
import re
import typing
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from boxwright.inspection.result import PartResult
from boxwright.recipes.checks import KINDS, Check
from boxwright.recipes.tables import RecipeTable
from boxwright.station.settings import Settings

FILES = {"A recipe": RecipeTable, "station.toml": Settings, "A record": PartResult}
OPENING = """\
# Keys

Every key of a [recipe](recipe.md), of [`station.toml`](station.md), and of a [record](records.md)
in `verdicts.jsonl`. Both TOML files begin with `version = 1`. A key may be left out unless it is
marked as required. `make docs` writes this page from the code.
"""
# These tables are written on one line, as the value of several keys. They go by their class's name.
_INLINE_TITLES = {"Range": "A range", "Secret": "A secret"}
# `calibrate` and `teach` write these, so they come after the tables that users write.
_WRITTEN_BY_COMMANDS = ("calibration", "image", "reference_parts")
_ATTRIBUTE = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


class Key(NamedTuple):
    """One key. Two tables share it if all of this is equal.

    `default` is as a user would write it, and empty if there is none. `owner` is the class that
    explains it, or else the one that declares it.
    """

    name: str
    default: str
    meaning: str
    owner: type


class Place(NamedTuple):
    """A table's path from the top of its file, and whether it is one of a list."""

    schema: type
    path: str = ""
    is_repeated: bool = False

    @property
    def title(self) -> str:
        """Its heading, as a user writes it."""
        if not self.path:
            return "the top of the file"
        if not issubclass(self.schema, BaseModel):
            return f"`{self.path}[]`" if self.is_repeated else f"`{self.path}`"
        if issubclass(self.schema, Check) and self.schema is not Check:
            return f'`kind = "{self.schema.model_fields["kind"].default}"`'
        heading = f"`[[{self.path}]]`" if self.is_repeated else f"`[{self.path}]`"
        return _INLINE_TITLES.get(self.schema.__name__, heading)


def keys_page() -> str:
    """Write the page as Markdown."""
    sections = [OPENING]
    for title, schema in FILES.items():
        sections.append(f"## {title}\n")
        sections += _sections(Place(schema), {})
    return "\n".join(sections)


def unexplained_keys() -> list[str]:
    """List the keys that no docstring explains."""
    return re.findall(r"^\| `(\w+)` \|.*(?<=\|)  \|$", keys_page(), re.MULTILINE)


def _sections(place: Place, shown: dict[Key, Place]) -> Iterator[str]:
    """Give the section of this table, and then those of the tables within it.

    `shown` says where each key is that the page has already.
    """
    keys = dict(_keys_of(place.schema))
    is_kind = issubclass(place.schema, Check) and place.schema is not Check
    if is_kind:  # It stands under `[[checks]]`, and its heading has its `kind`.
        common = dict(_keys_of(Check))
        keys = {key: keys[key] for key in keys if key not in common and key.name != "kind"}
    own = [key for key in keys if key not in shown]
    if not own:
        return
    if is_kind:
        yield f"#### {place.title}\n\n{_docstring_of(place.schema).splitlines()[0]}\n"
    elif place.path:
        yield f"### {place.title}\n"
    for other in dict.fromkeys(shown[key] for key in keys if key in shown):
        shared = ", ".join(f"`{key.name}`" for key in keys if shown.get(key) == other)
        yield f"It shares these keys with {other.title}: {shared}.\n"
    shown |= dict.fromkeys(own, place)
    yield _table(own)

    is_recipe = place.schema is RecipeTable
    for key in sorted(own, key=lambda key: is_recipe and key.name in _WRITTEN_BY_COMMANDS):
        for inner in _places_in(keys[key], f"{place.path}.{key.name}".lstrip(".")):
            yield from _sections(inner, shown)
            for _, check in sorted(KINDS.items()) if inner.schema is Check else ():
                if check.__module__.startswith("boxwright."):  # A program may have added its own.
                    yield from _sections(inner._replace(schema=check), shown)


def _table(keys: list[Key]) -> str:
    rows = [("Key", "Default", "Meaning"), ("---",) * 3]
    rows += [(f"`{key.name}`", key.default, key.meaning.replace("|", "\\|")) for key in keys]
    has_defaults = any(key.default for key in keys)
    cells = rows if has_defaults else [(name, meaning) for name, _, meaning in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def _keys_of(schema: type) -> Iterator[tuple[Key, Any]]:
    """Give each key of a table or a dataclass, with its type."""
    if issubclass(schema, BaseModel):
        schema.model_rebuild()
        fields = [
            (name, field.alias or name, field.annotation, _default_of(field))
            for name, field in schema.model_fields.items()
        ]
    else:
        hints, written_as = typing.get_type_hints(schema), _written_names(schema)
        names = [field.name for field in dataclasses.fields(schema)]
        fields = [(name, written_as.get(name, name), hints[name], "") for name in names]
    for name, written, annotation, default in fields:
        owners = [each for each in schema.__mro__ if name in _meanings(each)]
        owners += [each for each in schema.__mro__ if name in inspect.get_annotations(each)]
        yield Key(written, default, _meanings(owners[0]).get(name, ""), owners[0]), annotation


def _written_names(schema: type) -> dict[str, str]:
    """Find the fields of a dataclass that have another name in JSON, such as `class`."""
    hints = typing.get_type_hints(schema, include_extras=True)
    return {
        name: note.alias
        for name, hint in hints.items()
        for note in getattr(hint, "__metadata__", ())
        if getattr(note, "alias", None)
    }


def _default_of(field: Any) -> str:
    if field.is_required():
        return "required"
    value = field.default
    if not isinstance(value, str | int | float | tuple | list) or value in ("", (), []):
        return ""
    return f"`{json.dumps(value).removesuffix('.0')}`"


def _docstring_of(schema: type) -> str:
    return inspect.cleandoc(schema.__doc__ or "")


def _meanings(schema: type) -> dict[str, str]:
    section = _docstring_of(schema).partition("Attributes:\n")[2].split("\n\n")[0]
    return {name: " ".join(text.split()).rstrip(".") for name, text in _ATTRIBUTE.findall(section)}


def _places_in(annotation: Any, path: str, is_repeated: bool = False) -> Iterator[Place]:
    """Find the tables in a key's type. Those in a dict go by a name of the user's."""
    origin = typing.get_origin(annotation)
    is_class = origin is None and isinstance(annotation, type)
    if is_class and (issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)):
        yield Place(annotation, path, is_repeated)
    for argument in typing.get_args(annotation):
        inner_path = f"{path}.NAME" if origin is dict else path
        yield from _places_in(argument, inner_path, is_repeated or origin in (list, tuple))
