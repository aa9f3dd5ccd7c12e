"""`RecordQuery`: which records are wanted, and times and days as people type them."""

import re
from datetime import date, datetime, time, timedelta
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from boxwright.errors import InputError
from boxwright.inspection.result import VerdictWord

When: TypeAlias = str | date | datetime

_AGO = re.compile(r"(\d{1,5}(?:[.,]\d+)?) ?(m|min|h|d)(?: ago)?")
_UNITS = {"m": "minutes", "min": "minutes", "h": "hours", "d": "days"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_YEARS = range(1971, 9000)


def _check_encoding(text: str) -> str:
    """Bytes of a URL that are not UTF-8 all arrive as one character, so names would be mixed up."""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise ValueError("it is not UTF-8. Encode text as UTF-8 before escaping it")
    return text


_Name: TypeAlias = Annotated[str, AfterValidator(_check_encoding)]


class RecordQuery(BaseModel):
    """Which records are wanted. All that is given must hold.

    A record that a later one has replaced or taken back is never wanted.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, coerce_numbers_to_str=True
    )

    verdict: VerdictWord | None = None
    part: _Name | None = Field(default=None, description="The whole name.")
    part_prefix: _Name | None = Field(
        default=None, description="Its start, with A to Z in either case."
    )
    lot: _Name | None = None
    job: _Name | None = Field(default=None, description="The job's number.")
    shift: _Name | None = None
    class_name: _Name | None = Field(
        default=None, alias="class", description="Of a defect or a rule."
    )
    cause: _Name | None = Field(default=None, description="The cause of an ERROR.")
    since: AwareDatetime | None = Field(default=None, description="From this time on.")
    until: AwareDatetime | None = Field(default=None, description="Before this time.")

    @property
    def title(self) -> str:
        """What it asks for, in words. Times are this computer's.

        >>> RecordQuery.as_typed(since="2026-03-02 6:00", lot="A7").title
        'lot A7, since 2026-03-02 06:00'
        """
        asked = self.model_dump(by_alias=True, exclude_none=True)
        for name in asked.keys() & {"since", "until"}:
            moment = asked[name].astimezone() if asked[name].year in _YEARS else asked[name]
            asked[name] = f"{moment:%Y-%m-%d %H:%M}"
        words = (f"{name.replace('_', ' ')} {value}" for name, value in asked.items())
        return ", ".join(words) or "all records"

    @classmethod
    def as_typed(
        cls,
        since: When | None = None,
        until: When | None = None,
        day: When | None = None,
        **tags: str | int | None,
    ) -> Self:
        """Read a period and the tags `shift`, `lot` and `job` as a person gives them.

        A time without a UTC offset is in this computer's time.

        >>> query = RecordQuery.as_typed(day="2026-03-02", lot=7)
        >>> query.since.day, query.until.day, query.lot
        (2, 3, '7')
        """
        if day is not None and (since is not None or until is not None):
            raise InputError("give either `day`, or `since` and `until`")
        first, last = (since, until) if day is None else (_day_of(day), _day_of(day))
        start = None if first is None else _moment_of(first)
        end = None if last is None else _moment_of(last, is_end=True)
        if start and end and start >= end:
            raise InputError(f"`since` ({since}) must be before `until` ({until})")
        given = {name: str(value) for name, value in tags.items() if value is not None}
        return cls(since=start, until=end).model_copy(update=given)


def _moment_of(when: When, *, is_end: bool = False) -> datetime:
    """A day stands for its start, or with `is_end` for its end.

    >>> f"{_moment_of('2026-03-02 6:00'):%d %H:%M}", f"{_moment_of('2026-03-02', is_end=True):%d}"
    ('02 06:00', '03')
    """
    parsed = _parsed(when)
    if isinstance(parsed, datetime):
        return parsed.astimezone()
    return datetime.combine(parsed + timedelta(days=is_end), time()).astimezone()


def _day_of(when: When) -> date:
    """Read a day."""
    parsed = _parsed(when)
    if isinstance(parsed, datetime):
        raise InputError(f"{when!r} is not a day. Write 2026-03-02, today or yesterday")
    return parsed


def _parsed(when: When) -> date | datetime:
    try:
        parsed = when if isinstance(when, date) else _parsed_text(" ".join(str(when).split()))
    except (ValueError, OverflowError):
        parsed = None
    if parsed is None or parsed.year not in _YEARS:
        raise InputError(
            f"{when!r} is not a time. Write 2026-03-02, '2026-03-02 06:00', today, or 8h for "
            "eight hours ago"
        )
    return parsed


def _parsed_text(text: str) -> date | datetime:
    now = datetime.now().astimezone()
    if text.lower() in _DAYS_AGO:
        return now.date() - timedelta(_DAYS_AGO[text.lower()])
    if ago := _AGO.fullmatch(text.lower()):
        return now - timedelta(**{_UNITS[ago[2]]: float(ago[1].replace(",", "."))})
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", text.upper()))
