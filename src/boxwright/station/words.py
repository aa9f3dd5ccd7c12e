"""The words of the station's page: the English table, with a plant's translation laid over it."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeAlias

from boxwright.errors import FileError
from boxwright.storage.files import StrPath, refuse_to_replace, write_file
from boxwright.storage.toml_file import TomlFile

FILE_NAME = "words.toml"
VERSION = 1
ENGLISH_FILE = Path(__file__).with_name(FILE_NAME)

# A text, or one text for each of a language's plural forms.
Word: TypeAlias = str | dict[str, str]

_PLURAL_FORMS = ("zero", "one", "two", "few", "many", "other")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# A language, and perhaps its script and its region. A browser raises an error on anything odd.
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-[0-9]{3})?", re.IGNORECASE | re.ASCII)
_VERDICTS = ("verdicts.PASS", "verdicts.FAIL", "verdicts.ERROR")


@dataclass(frozen=True)
class Words:
    """Every word of the page.

    Attributes:
        language: its tag, such as "de", which chooses plural forms and how numbers are written.
        by_key: each word under a key such as "history.search".
        translated: how many of them a translation gave.
        mistakes: the entries of the translation that were left out, each with the reason.
    """

    language: str
    by_key: Mapping[str, Word]
    translated: int = 0
    mistakes: tuple[str, ...] = ()

    @classmethod
    def english(cls) -> Self:
        """Give the table that comes with Boxwright."""
        return cls("en", _english())

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Lay a translation over the English. Raise if the file as a whole cannot be used."""
        language, entries = _read_file(Path(path))
        usable: dict[str, Word] = {}
        mistakes = []
        for key, word in entries.items():
            if mistake := _mistake_in(key, word):
                mistakes.append(f"{path}: {key} {mistake}")
            else:
                usable[key] = word
        by_key = {**_english(), **usable}
        if len({str(by_key[key]).strip().casefold() for key in _VERDICTS}) < len(_VERDICTS):
            cause = "has one word for two of PASS, FAIL and ERROR"
            raise FileError(Path(path), cause, "Give each its own, under [verdicts]")
        return cls(language, by_key, len(usable), tuple(mistakes))


def write_words(path: StrPath = FILE_NAME, *, force: bool = False) -> Path:
    """Write the page's English words, for translating. A station uses `words.toml` in its folder.

    Args:
        path: the file to write.
        force: whether to replace one that is there.

    Returns:
        The file's path.

    Examples:
        >>> bw.write_words("english.toml").name
        'english.toml'
    """
    refuse_to_replace(Path(path), force)
    write_file(path, ENGLISH_FILE.read_bytes())
    return Path(path)


@cache
def _english() -> dict[str, Word]:
    return _read_file(ENGLISH_FILE)[1]


def _read_file(path: Path) -> tuple[str, dict[str, Any]]:
    values = TomlFile.read(path).values()
    version, language = values.pop("version", None), values.pop("language", None)
    if version != VERSION:
        cause = "states no version" if version is None else f"has version {version!r}"
        cure = f"Write version = {VERSION} at its top. A later one needs a later Boxwright"
        raise FileError(path, cause, cure)
    if not isinstance(language, str) or not _LANGUAGE.fullmatch(language):
        cause = "states no language" if language is None else f"has the language {language!r}"
        raise FileError(path, cause, 'Write a tag such as language = "de" or "pt-BR" at its top')
    return language, dict(_entries(values))


def _entries(tables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, table in tables.items():
        if isinstance(table, dict):
            yield from ((f"{name}.{key}", word) for key, word in table.items())
        else:
            yield name, table


def _mistake_in(key: str, word: Any) -> str | None:
    english = _english().get(key)
    if english is None:
        similar = difflib.get_close_matches(key, _english(), n=1, cutoff=0.7)
        cure = f"Did you mean {similar[0]}?" if similar else "Remove it"
        return f"is not one of the page's words. {cure}"
    texts = [word]
    if isinstance(english, dict) and isinstance(word, dict):
        if "other" not in word or not set(word) <= set(_PLURAL_FORMS):
            return f"needs the form other, and may have {', '.join(_PLURAL_FORMS[:-1])}"
        texts = list(word.values())
    if not all(isinstance(text, str) and text.strip() for text in texts):
        return "is not a text in quotes, or is empty"
    offered = set(_PLACEHOLDER.findall(english if isinstance(english, str) else english["other"]))
    # A plural form can say its number in words.
    needed = offered - {"count"} if isinstance(english, dict) else offered
    for text in texts:
        used = set(_PLACEHOLDER.findall(text))
        if unknown := sorted(used - offered):
            return f"has {{{unknown[0]}}}, which the English has not. Leave names in braces alone"
        if missing := sorted(needed - used):
            return f"lacks {{{missing[0]}}}, which the page fills in"
    return None
