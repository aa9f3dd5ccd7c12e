"""`RecipeEditor`: changes a recipe's text, and keeps its comments and layout."""

import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable, Table

from boxwright.errors import InputError
from boxwright.metrology.calibration import Calibration
from boxwright.quality.limits import ImageLimits
from boxwright.recipes.checks import Check
from boxwright.recipes.tables import VERSION, ReferencePart, Region

_Values: TypeAlias = dict[str, Any]

_IMAGE_COMMENT = """\
# An image outside these limits is an ERROR. All measures are percentages, and faults under
# blind_to were tried and not always refused. `boxwright teach` learns the limits again.
"""
_REFERENCE_COMMENT = """\
# These parts are judged whenever the recipe is opened. If a bad one passes, it is refused.
# Keep their folder beside it. `boxwright teach` with a model chooses them again.
"""
_CALIBRATION_COMMENT = "Run `boxwright calibrate` again if the camera or its focus moves."
# What tells a table from the others is written first.
_FIRST_KEYS = (
    *("name", "kind", "class", "position", "pattern", "mode", "blind_to"),
    *("size", "sizes", "min_size", "max_size", "bits", "patches", "box", "polygon", "between"),
)
# These get headings of their own. Any other table is written on one line.
_TABLES = ("presence",)
_LISTS_OF_TABLES = ("regions", "views", "images")
_ANY_HEADING = re.compile(r"""(?m)^[ \t]*\[+[ "']*[A-Za-z_].*""")
_COMMENTED_HEADING = re.compile(r"\n\n((?:#.*\n)*)(\[[A-Za-z].*\n)")


class RecipeEditor:
    r"""Changes a recipe's text. Each change is read back, and refused if anything else changed.

    Examples:
        >>> editor = RecipeEditor("version = 1\nthreshold = 0.5  # Agreed in May.\n")
        >>> print(editor.set("threshold", 0.4).set("model", "tile", 640).text)
        version = 1
        threshold = 0.4  # Agreed in May.
        <BLANKLINE>
        [model]
        tile = 640
        <BLANKLINE>
    """

    def __init__(self, text: str = f"version = {VERSION}\n") -> None:
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        self._text = text.replace("\r\n", "\n").rstrip("\n") + "\n"

    @property
    def text(self) -> str:
        """The recipe as it now is, with the line ends that it came with."""
        return self._text.replace("\n", self._line_end)

    def set(self, *keys_and_value: Any) -> Self:
        """Set one value, as in `set("classes", "pit", "threshold", 0.9)`. None deletes its key."""
        *tables, key, value = keys_and_value
        value = list(value) if isinstance(value, tuple) else value
        expected = tomllib.loads(self._text)
        if value is None and key not in _table_at(tomllib.loads(self._text), tables, dict):
            return self
        _put(_table_at(expected, tables, dict), key, value)

        def edit() -> str:
            document = tomlkit.parse(self._text)
            _put(_table_at(document, tables, tomlkit.table), key, _item(key, value))
            return document.as_string()

        return self._apply(edit, expected, (*tables, key)[0])

    def delete(self, *keys: str | int) -> Self:
        """Delete a key or a table, if it is there."""
        return self.set(*keys, None)

    def add_table(self, *keys: str) -> Self:
        """Add a table that has no keys yet, such as a class's, unless it is there."""
        expected = tomllib.loads(self._text)
        _table_at(expected, keys, dict)

        def edit() -> str:
            document = tomlkit.parse(self._text)
            _table_at(document, keys, tomlkit.table)
            return document.as_string()

        return self._apply(edit, expected, keys[0])

    @property
    def has_views(self) -> bool:
        """Whether the recipe has tables under `[views]`."""
        return bool(tomllib.loads(self._text).get("views"))

    def pin_model(self, sha256: str, view: str | None = None) -> Self:
        """Name the one model that the recipe runs, or a view with its present settings."""
        if view is None:
            return self.set("model", "sha256", sha256)
        recipe = tomllib.loads(self._text)
        if "model" not in recipe["views"][view]:
            for key, value in recipe.get("model", {}).items():
                self.set("views", view, "model", key, value)
        return self.set("views", view, "model", "sha256", sha256)

    def set_image_limits(self, limits: ImageLimits) -> Self:
        """Make these the `[image]` table."""
        wanted = limits.model_dump(mode="json", exclude_defaults=True)

        def edit() -> str:
            document = tomlkit.parse(self._text)
            if not _heading_of("image").search(self._text):
                document.pop("image", None)  # It may be there on one line, which has no room.
                document = tomlkit.parse(f"{document.as_string()}\n[image]\n{_IMAGE_COMMENT}")
            _fill(document["image"], wanted)
            return document.as_string()

        return self._apply(edit, tomllib.loads(self._text) | {"image": wanted}, "image")

    def set_calibration(self, calibration: Calibration, *within: str) -> Self:
        """Make this the only scale of the recipe, or of a table such as `"views", "top"`."""
        self.delete(*within, "mm_per_pixel")
        wanted = calibration.model_dump(mode="json")
        expected = tomllib.loads(self._text)
        _table_at(expected, within, dict)["calibration"] = wanted

        def edit() -> str:
            document = tomlkit.parse(self._text)
            parent = _table_at(document, within, tomlkit.table)
            if isinstance(parent, InlineTable):
                parent["calibration"] = _item("calibration", wanted)
                return document.as_string()
            if not isinstance(parent.get("calibration"), Table):
                parent["calibration"] = tomlkit.table().add(tomlkit.comment(_CALIBRATION_COMMENT))
            _fill(parent["calibration"], wanted)
            return document.as_string()

        return self._apply(edit, expected, "calibration")

    def set_regions(self, regions: Sequence[Region], view: str | None = None) -> Self:
        """Make these the `[[regions]]` of the top or a view. One that stays keeps its comments."""
        wanted = [region.model_dump(mode="json", exclude_defaults=True) for region in regions]
        return self._set_list(view, "regions", _without_needless_decimals(wanted), _is_same_region)

    def set_checks(self, checks: Sequence[Check], view: str | None = None) -> Self:
        """Do the same with the `[[checks]]`."""
        return self._set_list(view, "checks", _as_tables(checks), _has_same_name)

    def add_checks(self, checks: Sequence[Check], view: str | None = None) -> Self:
        """Put these after the `[[checks]]` of the top or of a view, which stay as they are."""
        written = tomllib.loads(self._text).get("checks", [])
        added = _as_tables(checks)
        if view is not None:
            return self._add_to_view(view, "checks", added)
        if not _heading_of("checks").search(self._text):
            return self._set_tables("checks", [*written, *added], dict.__eq__)

        def edit() -> str:
            before, own, after = _split_around("checks", self._text)
            new = RecipeEditor("")._set_tables("checks", added, dict.__eq__).text
            return f"{before}{own}\n{new}{after}"

        expected = tomllib.loads(self._text) | {"checks": [*written, *added]}
        return self._apply(edit, expected, "checks")

    def set_reference_parts(self, parts: Sequence[ReferencePart]) -> Self:
        """Make these the `[[reference_parts]]`."""
        wanted = [part.model_dump(mode="json", exclude_none=True) for part in parts]
        self._set_tables("reference_parts", _without_needless_decimals(wanted), dict.__eq__)
        self._text = self._text.replace(_REFERENCE_COMMENT, "")
        if first := _heading_of("reference_parts").search(self._text):
            before, after = self._text[: first.start()], self._text[first.start() :]
            self._text = before.rstrip("\n") + "\n\n" + _REFERENCE_COMMENT + after
        return self

    def _add_to_view(self, view: str, key: str, added: list[_Values]) -> Self:
        written = tomllib.loads(self._text)["views"][view].get(key, [])
        wanted = [*(written if isinstance(written, list) else [written]), *added]
        return self._set_list(view, key, wanted, dict.__eq__)

    def _set_list(
        self,
        view: str | None,
        key: str,
        wanted: list[_Values],
        is_same: Callable[[_Values, _Values], bool],
    ) -> Self:
        if view is None:
            return self._set_tables(key, wanted, is_same)
        if not wanted:
            return self.delete("views", view, key)
        expected = tomllib.loads(self._text)
        expected["views"][view][key] = wanted

        def edit() -> str:
            document = tomlkit.parse(self._text)
            parent = _table_at(document, ("views", view), tomlkit.table)
            if isinstance(tables := parent.get(key), AoT):  # One that goes takes its comments.
                for number in reversed(range(len(tables))):
                    stays = any(is_same(tables[number].unwrap(), values) for values in wanted)
                    if not stays and len(tables) > len(wanted):
                        del tables[number]
            _fill_list(parent, key, wanted)
            return document.as_string()

        return self._apply(edit, expected, "views")

    def _set_tables(
        self, key: str, wanted: list[_Values], is_same: Callable[[_Values, _Values], bool]
    ) -> Self:
        """Replace a list of tables as text. tomlkit would drop the comments that follow it."""

        def edit() -> str:
            before, own, after = _split_around(key, self._text)
            tables = tomlkit.parse(own).get(key, [])
            unused = list(tables) if isinstance(tables, list) else [tables]
            texts = []
            for values in wanted:
                same = [n for n, table in enumerate(unused) if is_same(table.unwrap(), values)]
                table = unused.pop(same[0]) if same else tomlkit.table()
                _fill(table, values)
                texts.append(tomlkit.dumps({key: AoT([table])}))
            sections = before, *texts, after
            return "\n\n".join(section.strip("\n") for section in sections if section.strip())

        expected = tomllib.loads(self._text)
        _put(expected, key, wanted or None)
        return self._apply(edit, expected, key)

    def _apply(self, edit: Callable[[], str], expected: _Values, key: str) -> Self:
        try:
            edited = _with_comments_at_headings(self._text, edit()).rstrip("\n") + "\n"
            is_right = tomllib.loads(edited) == expected
        except (ValueError, TOMLKitError):
            is_right = False
        if not is_right:
            raise InputError(
                f"the recipe's {key} is laid out in a way that cannot be edited. Write it in one "
                "place, with a heading in brackets for each of its tables"
            )
        self._text = edited
        return self


def _with_comments_at_headings(before: str, after: str) -> str:
    """tomlkit adds to a table after the comments that end it, which are about the next table."""
    for comments, heading in _COMMENTED_HEADING.findall(before):
        is_plain = after.count(f"\n{heading}") == before.count(f"\n{heading}") == 1
        if not is_plain or f"\n\n{comments}{heading}" in after:
            continue
        if comments and after.count(f"\n\n{comments}") != 1:
            continue
        start, _, rest = after.partition(f"\n{heading}")
        start = f"{start}\n".replace(f"\n\n{comments}", "\n") if comments else start
        after = start.rstrip("\n") + f"\n\n{comments}{heading}{rest}"
    return after


def _table_at(document: Any, keys: Sequence[str | int], new_table: Callable[[], Any]) -> Any:
    """Follow the keys, and add the tables that are missing."""
    for key in keys:
        if isinstance(key, str) and key not in document:
            document[key] = new_table()
        document = document[key]
    return document


def _put(table: Any, key: str, value: Any) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value


def _fill(table: Any, wanted: _Values) -> None:
    """Make a table hold these values. A key whose value is right already is not touched."""
    for key in [key for key in table if key not in wanted]:
        del table[key]
    headed = [key for key in (*_TABLES, *_LISTS_OF_TABLES) if _holds_tables(wanted.get(key))]
    for key in dict.fromkeys([*_FIRST_KEYS, *wanted]):
        if key in wanted and key not in headed and table.get(key) != wanted[key]:
            table[key] = _item(key, wanted[key])
    for key in headed:
        if key in _LISTS_OF_TABLES:
            _fill_list(table, key, wanted[key])
            continue
        if not isinstance(table.get(key), Table):
            table.pop(key, None)
            table[key] = tomlkit.table()
        _fill(table[key], wanted[key])


def _fill_list(parent: Any, key: str, wanted: list[_Values]) -> None:
    if not isinstance(parent.get(key), AoT):
        parent.pop(key, None)
        parent[key] = tomlkit.aot()
    tables = parent[key]
    while len(tables) > len(wanted):
        del tables[-1]
    for table, values in zip(tables, wanted, strict=False):
        _fill(table, values)
    for values in wanted[len(tables) :]:
        table = tomlkit.table()
        _fill(table, values)
        table.add(tomlkit.nl())
        tables.append(table)


def _holds_tables(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict)


def _item(key: str, value: Any) -> Any:
    """Give a value the form in which it reads best."""
    if isinstance(value, dict):
        pairs = (f"{name} = {tomlkit.item(each).as_string()}" for name, each in value.items())
        return tomlkit.value(f"{{ {', '.join(pairs)} }}")
    if isinstance(value, list) and (key in ("blind_to", "perspective") or _holds_tables(value)):
        lines = tomlkit.array().multiline(True)
        lines.extend(_item("", each) for each in value)
        return lines
    if isinstance(value, str) and "'" not in value:
        if value.isprintable() and "\\" in value:  # So a pattern's backslashes stay single.
            return tomlkit.string(value, literal=True)
        if "\n" in value and value.replace("\n", "").isprintable():
            return tomlkit.value(f"'''\n{value}'''")
    return value


def _heading_of(key: str) -> re.Pattern[str]:
    """Matches the heading of this table, or of a table within it."""
    return re.compile(rf"""(?m)^[ \t]*\[+[ "']*{key}[ "']*[\].]""")


def _split_around(key: str, text: str) -> tuple[str, str, str]:
    """Return the text before a key's tables, theirs, and the rest with its leading comments."""
    heading = _heading_of(key)
    first = heading.search(text)
    if first is None:
        document = tomlkit.parse(text)
        document.pop(key, None)  # They may be there as a list on one line.
        return document.as_string(), "", ""
    headings = _ANY_HEADING.finditer(text, first.start())
    others = (found.start() for found in headings if not heading.match(found[0]))
    lines = text[first.start() : next(others, len(text))].splitlines(keepends=True)
    while not lines[-1].strip() or lines[-1].lstrip().startswith("#"):
        lines.pop()
    own = "".join(lines)
    return text[: first.start()], own, text[first.start() + len(own) :]


def _without_needless_decimals(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_needless_decimals(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_needless_decimals(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_tables(checks: Sequence[Check]) -> list[_Values]:
    tables = [
        {"name": check.name, "kind": check.kind}
        | check.model_dump(mode="json", exclude_defaults=True)
        for check in checks
    ]
    return [_without_needless_decimals(table) for table in tables]


def _has_same_name(before: _Values, after: _Values) -> bool:
    return before.get("name") == after.get("name")


def _is_same_region(before: _Values, after: _Values) -> bool:
    views = before.get("views", [])
    if (views if isinstance(views, list) else [views]) != after.get("views", []):
        return False
    return any(key in after and before.get(key) == after[key] for key in ("name", "box", "polygon"))
