"""Which of a network's channels mean that nothing is wrong: the background, or the class OK."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from boxwright.errors import FileError, did_you_mean

NO_BACKGROUND = "none"
_USUAL_NAMES = frozenset({"background", "bg", "ok", "good", "normal"})
_HOW_TO_STATE = (
    "State background (--background): the name of the class that means a good part, or its "
    f"number from 0, or {NO_BACKGROUND}"
)


class Channels(NamedTuple):
    """A network's channels. Their `names` are empty if it has none."""

    total: int
    names: tuple[str, ...]
    background: tuple[int, ...]

    @property
    def classes(self) -> list[int]:
        """The channel of each class."""
        return [channel for channel in range(self.total) if channel not in self.background]

    @property
    def background_names(self) -> list[str]:
        """The background's names, or else its numbers."""
        return [self.names[i] if self.names else str(i) for i in self.background]


def channels_of(
    file: Path, count: int, names: Sequence[str], stated: Sequence[str] | None, is_needed: bool
) -> Channels:
    """Find the background among `count` channels. If it `is_needed`, there is no default."""
    names = list(names)
    if names and len(names) < count and stated and len(names) + len(stated) == count:
        names = _with_background_named(names, stated)
    if names and len(names) != count:
        cure = f"Name every channel in --names, or leave out the background. {_HOW_TO_STATE}"
        raise FileError(file, f"has {count} channels for {len(names)} names", cure)
    usual = [channel for channel, name in enumerate(names) if is_usual_background(name)]
    if stated is None:
        if len(usual) > 1 or (is_needed and not usual):
            listed = f" ({', '.join(names[:10])})" if names else ""
            cause = f"does not say which of its {count} classes{listed} is the background"
            raise FileError(file, cause, _HOW_TO_STATE)
        background = usual
    elif list(stated) == [NO_BACKGROUND] and NO_BACKGROUND not in names:
        background = []
    else:
        background = sorted({_channel(file, word, count, names) for word in stated})
        if usual and not set(usual) & set(background):
            cause = (
                f"has a class {names[usual[0]]!r}, and the background is stated as "
                f"{names[background[0]]!r}, whose defects would pass"
            )
            raise FileError(file, cause, f"State --background {names[usual[0]]}")
    if len(background) == count:
        raise FileError(file, "would have no class but the background", _HOW_TO_STATE)
    return Channels(count, tuple(names), tuple(background))


def channels_of_one_score(
    file: Path, names: Sequence[str], stated: Sequence[str] | None, high_is_defect: bool
) -> Channels:
    """One score stands for two channels: 0 is what a low score means, and 1 a high one.

    One name says what a high score means. `high_is_defect` is the rule without any name.
    """
    if len(names) == 1:
        (name,) = names
        is_good = is_usual_background(name) if stated is None else bool({name, "1"} & set(stated))
        if is_good:
            return Channels(2, ("defect", name), (1,))
        names = ["background", name] if not is_usual_background(name) else ["defect", name]
    if not names and stated is None:
        if high_is_defect:
            return Channels(2, (), (0,))
        cause = "gives one score, and does not say whether a high one is good or bad"
        cure = "State background (--background): 0 if a low score means a good part, or else 1"
        raise FileError(file, cause, cure)
    return channels_of(file, 2, names, stated, is_needed=True)


def is_usual_background(name: str) -> bool:
    """Whether a class's name says by itself that it is no defect."""
    return name.strip("_ ").casefold() in _USUAL_NAMES


def _with_background_named(names: list[str], stated: Sequence[str]) -> list[str]:
    """Names that leave the background out will do, if it is stated by its number."""
    if not all(word.isdecimal() and word not in names for word in stated):
        return names
    names = names.copy()
    for channel in sorted(map(int, stated)):
        names.insert(channel, "background")
    return names


def _channel(file: Path, word: str, count: int, names: list[str]) -> int:
    if word in names:
        return names.index(word)
    if word.isdecimal() and int(word) < count:
        return int(word)
    hint = did_you_mean(word, names) if names else f"Give a number from 0 to {count - 1}"
    raise FileError(file, f"has no class {word!r} to be the background", hint.rstrip("."))
