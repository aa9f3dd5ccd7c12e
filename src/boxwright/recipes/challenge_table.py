"""`[challenges]`: the known bad parts that a job asks to be shown, and when."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from boxwright.storage.tables import ONE_OR_MANY, Line, SettingError, Table, Text, one_of

MAX_CHALLENGE_PARTS = 20
_MAX_NAME_LENGTH = 100


class ChallengePart(Table):
    """`[[challenges.parts]]`: a physical part that is known to be bad.

    Attributes:
        name: what is written on the part.
        reason: why it must fail: a class, a required class as in `"screw missing"`, or the name of
            a check.
        view: the view that must show that reason. By default any.
        note: text for the operator, such as where the part is kept.
    """

    name: Line
    reason: Line
    view: Line | None = None
    note: Text = ""


class ChallengesTable(Table):
    """`[challenges]`: a station is not ready until each of these parts has failed as it must.

    Attributes:
        when: `"shift"` asks for the parts in each shift. `"change"` asks after a change of job,
            recipe, model, camera features or Boxwright's version.
        parts: up to 20 parts, in the order in which they are shown.
    """

    when: Annotated[
        list[Annotated[Literal["shift", "change"], one_of("shift", "change")]], ONE_OR_MANY
    ] = Field(default=["shift", "change"])
    parts: Annotated[list[ChallengePart], ONE_OR_MANY]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.when:
            raise SettingError("is empty", 'Write "shift", "change" or both', "when")
        if not 0 < len(self.parts) <= MAX_CHALLENGE_PARTS:
            cure = f"Give from 1 to {MAX_CHALLENGE_PARTS}, each under [[challenges.parts]]"
            raise SettingError(f"has {len(self.parts)} parts", cure, "parts")
        names = [part.name for part in self.parts]
        for number, name in enumerate(names):
            if not name.strip() or len(name) > _MAX_NAME_LENGTH or name in names[:number]:
                cure = f"Give each part a name of its own, of up to {_MAX_NAME_LENGTH} characters"
                raise SettingError(f"is {name!r}", cure, "parts", number, "name")
        return self
