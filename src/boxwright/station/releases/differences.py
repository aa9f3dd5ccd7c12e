"""The difference between two recipes: key by key for a screen, and line by line."""

import difflib
import json
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

_Place: TypeAlias = tuple[str | int, ...]

# These are learnt as a whole, and no reader can follow their single numbers.
_LEARNT_TABLES = ("image", "calibration")
_LONGEST_TEXT = 120


class ChangedKey(NamedTuple):
    """One key that differs. Its values are short texts, or None where it is absent."""

    path: _Place
    before: str | None
    after: str | None

    @property
    def key(self) -> str:
        """Its dotted name, such as "classes.pit.threshold"."""
        return ".".join(map(str, self.path))


class Difference(NamedTuple):
    """The keys that differ, and the lines, comments included, as a unified diff."""

    changes: tuple[ChangedKey, ...]
    diff: str

    @classmethod
    def between(cls, before: str, after: str) -> "Difference":
        r"""Compare two recipes' texts.

        >>> Difference.between("threshold = 0.5\n", "threshold = 0.4\n").changes
        (ChangedKey(path=('threshold',), before='0.5', after='0.4'),)
        """
        changes = _changes((), tomllib.loads(before), tomllib.loads(after))
        lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm="")
        return cls(tuple(changes), "\n".join(list(lines)[2:]))


def _changes(place: _Place, before: Any, after: Any) -> Iterator[ChangedKey]:
    if before == after:
        return
    is_in_view = len(place) == 3 and place[0] == "views"
    key = place[-1] if len(place) == 1 or is_in_view else None
    if key in _LEARNT_TABLES:
        yield ChangedKey(place, before and "as it was", after and "learnt anew")
    elif key == "reference_parts":
        yield ChangedKey(place, _counted(before), _counted(after))
    elif key == "regions":
        yield from _changed_regions(place, _listed(before), _listed(after))
    elif key == "checks":
        old, new = ({each["name"]: each for each in _listed(side)} for side in (before, after))
        for name in old | new:
            if name in old and name in new:
                yield from _changes((*place, name), old[name], new[name])
            else:
                yield ChangedKey((*place, name), _shown(old.get(name)), _shown(new.get(name)))
    elif isinstance(before, dict | None) and isinstance(after, dict | None):
        for name in (before or {}) | (after or {}):
            yield from _changes((*place, name), (before or {}).get(name), (after or {}).get(name))
    else:
        yield ChangedKey(place, _shown(before), _shown(after))


def _changed_regions(place: _Place, before: list[Any], after: list[Any]) -> Iterator[ChangedKey]:
    """One that only moved up the list, because another was removed, has not changed."""
    gone = {number: each for number, each in enumerate(before) if each not in after}
    new = {number: each for number, each in enumerate(after) if each not in before}
    for number in sorted(gone | new):
        yield ChangedKey((*place, number), _shown(gone.get(number)), _shown(new.get(number)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _counted(parts: Any) -> str | None:
    verdicts = [str(part["verdict"]).strip().upper() for part in _listed(parts)]
    return f"{verdicts.count('FAIL')} bad, {verdicts.count('PASS')} good" if verdicts else None


def _shown(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, dict):
        text = ", ".join(f"{key} {_shown(each)}" for key, each in value.items())
    else:
        text = (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        )
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
