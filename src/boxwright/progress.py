"""How long jobs tell a caller how far they are, without printing anything themselves."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """Wraps the items of one stage of work, as `rich.progress.track` or `tqdm` would."""

    def __call__(self, items: Iterable[T], stage: str, total: int | None, /) -> Iterable[T]: ...


def silent(items: Iterable[T], stage: str, total: int | None, /) -> Iterable[T]:
    """Shows nothing."""
    return items
