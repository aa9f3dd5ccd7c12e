"""The page of every key in a recipe, a station's file and a record, made from their schemas.

A key's meaning is its entry under "Attributes:" in the docstring of the class that declares it.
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

Every key of a recipe, of `station.toml`, and of a record in `verdicts.jsonl`. Both TOML files begin
with `version = 1`. `make docs` writes this page from the code.
"""
_ATTRIBUTE = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


class Key(NamedTuple):
    """One key. `default` is as a user would write it, and empty if there is none."""

    name: str
    default: str
    meaning: str
    annotation: Any
    owner: type


def keys_page() -> str:
    """Write the page as Markdown."""
    sections = [OPENING]
    for title, schema in FILES.items():
        sections.append(f"## {title}\n")
        sections += _tables(schema, "", {})
    return "\n".join(sections)


def unexplained_keys() -> list[str]:
    """List the keys that no docstring explains."""
    return re.findall(r"^\| `(\w+)` \|.*\|  \|$", keys_page(), re.MULTILINE)


def _tables(schema: type, path: str, shown: dict[Any, str]) -> Iterator[str]:
    """Give the table of this schema's keys, and then those of the tables within it.

    `shown` has the place of each class whose keys are on the page already.
    """
    keys = list(_keys_of(schema))
    own = [key for key in keys if key.owner not in shown]
    elsewhere = {shown[key.owner]: None for key in keys if key.owner in shown}
    shown |= {key.owner: path for key in own}
    if path and own:
        yield f"### {path}\n"
    if own and elsewhere:
        places = ", ".join(f"`{place}`" if place else "the top" for place in elsewhere)
        shared = ", ".join(f"`{key.name}`" for key in keys if key not in own)
        yield f"As in {places}: {shared}.\n"
    if own:
        has_defaults = issubclass(schema, BaseModel)
        rows = [("Key", "Default", "Meaning"), ("---",) * 3]
        rows += [(f"`{key.name}`", key.default, key.meaning.replace("|", "\\|")) for key in own]
        cells = rows if has_defaults else [(name, meaning) for name, _, meaning in rows]
        yield "".join(f"| {' | '.join(row)} |\n" for row in cells)
    for key in own:
        for inner, suffix in _schemas_in(key.annotation):
            place = f"{path}.{key.name}{suffix}".lstrip(".")
            yield from _tables(inner, place, shown)
            for kind, check in KINDS.items() if inner is Check else ():
                yield from _tables(check, f"{place}, of the kind {kind}", shown)


def _keys_of(schema: type) -> Iterator[Key]:
    if issubclass(schema, BaseModel):
        schema.model_rebuild()
        fields = [
            (name, field.alias or name, field.annotation, _default_of(field))
            for name, field in schema.model_fields.items()
        ]
    else:
        hints = typing.get_type_hints(schema)
        fields = [
            (each.name, each.name, hints[each.name], "") for each in dataclasses.fields(schema)
        ]
        written_as = _written_names(schema)
        fields = [(name, written_as.get(name, name), *rest) for name, _, *rest in fields]
    for name, written, annotation, default in fields:
        owner = next(each for each in schema.__mro__ if name in inspect.get_annotations(each))
        yield Key(written, default, _meanings(owner).get(name, ""), annotation, owner)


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
    is_plain = isinstance(field.default, str | int | float | tuple) and field.default not in (
        "",
        (),
    )
    return f"`{json.dumps(field.default)}`" if is_plain else ""


def _meanings(schema: type) -> dict[str, str]:
    section = inspect.cleandoc(schema.__doc__ or "").partition("Attributes:\n")[2].split("\n\n")[0]
    return {name: " ".join(text.split()).rstrip(".") for name, text in _ATTRIBUTE.findall(section)}


def _schemas_in(annotation: Any, suffix: str = "") -> Iterator[tuple[type, str]]:
    """Find the tables in a key's type. Those in a dict go by a name of the user's."""
    origin = typing.get_origin(annotation)
    is_class = origin is None and isinstance(annotation, type)
    if is_class and (issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)):
        yield annotation, suffix
    for argument in typing.get_args(annotation):
        yield from _schemas_in(argument, ".NAME" if origin is dict else suffix)
