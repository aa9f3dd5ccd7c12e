"""Writing regions into a recipe's text, with its comments and layout kept."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import AoT

from boxwright.errors import InputError
from boxwright.inspection.recipe.tables import Region

_KEYS = ("name", "mode", "box", "polygon", "classes")


def checked_regions(regions: Iterable[Region | Mapping[str, Any]]) -> list[Region]:
    """Take regions, or dicts with the keys of a recipe's `[[regions]]`."""
    checked = []
    for region in regions:
        if not isinstance(region, Region | Mapping):
            raise InputError(f"{region!r} is not a region. Give its mode, and a box or a polygon")
        checked.append(region if isinstance(region, Region) else Region.checked(**region))
    return checked


def with_regions(recipe_text: str, regions: Sequence[Region]) -> str:
    r"""Return the recipe with these regions, in place of any that it had.

    >>> region = Region.checked(mode="ignore", box=[0, 0, 10, 5])
    >>> print(with_regions("threshold = 0.5  # Agreed in May.\n", [region]))
    threshold = 0.5  # Agreed in May.
    <BLANKLINE>
    [[regions]]
    mode = "ignore"
    box = [0, 0, 10, 5]
    <BLANKLINE>
    """
    text = recipe_text.replace("\r\n", "\n").rstrip("\n") + "\n"
    wanted = [_values_of(region) for region in regions]
    try:
        document = tomlkit.parse(text)
        _fill(document, wanted)
        edited = document.as_string().rstrip("\n") + "\n"
        is_right = {"regions": []} | tomllib.loads(edited) == tomllib.loads(text) | {
            "regions": wanted
        }
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        is_right = False
    if not is_right:
        raise InputError(
            "the recipe's regions are laid out in a way that cannot be edited. Write them in one "
            "place, each under the heading [[regions]]"
        )
    return edited.replace("\n", "\r\n") if "\r\n" in recipe_text else edited


def _values_of(region: Region) -> dict[str, Any]:
    values = region.model_dump(mode="json", exclude_defaults=True)
    for key in values.keys() & {"box", "polygon"}:
        values[key] = _without_needless_decimals(values[key])
    return {key: values[key] for key in _KEYS if key in values}


def _without_needless_decimals(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_needless_decimals(item) for item in value]
    return int(value) if value == int(value) else value


def _fill(document: tomlkit.TOMLDocument, wanted: list[dict[str, Any]]) -> None:
    """A region that stays keeps its table, and so its comments."""
    before = document.get("regions")
    unused = list(before) if isinstance(before, AoT) else []
    if not isinstance(before, AoT):
        document.pop("regions", None)
    tables = tomlkit.aot()
    for values in wanted:
        same = [n for n, table in enumerate(unused) if _is_same_region(table.unwrap(), values)]
        table = unused.pop(same[0]) if same else tomlkit.table()
        for key in _KEYS:
            if key not in values:
                table.pop(key, None)
            elif table.get(key) != values[key]:
                table[key] = values[key]
        tables.append(table)
    if wanted:
        document["regions"] = tables
    else:
        document.pop("regions", None)


def _is_same_region(before: dict[str, Any], after: dict[str, Any]) -> bool:
    return any(key in after and before.get(key) == after[key] for key in ("name", "box", "polygon"))
