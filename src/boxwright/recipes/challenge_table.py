"""`[challenges]`: the known bad parts that a job asks to be shown, and when."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from boxwright.storage.tables import ONE_OR_MANY, Line, SettingError, Table, Text, one_of

MAX_CHALLENGE_PARTS = 20
_MAX_NAME_LENGTH = 100


class ChallengePart(Table):
    """`[[challenges.parts]]`: a physical part that is known to be bad."""

    name: Line = Field(description="What is written on the part.")
    reason: Line = Field(
        description='Why it must fail: a class, a required class as in "screw missing", or a check.'
    )
    view: Line | None = Field(default=None, description="The view that must show that reason.")
    note: Text = Field(default="", description="For the operator, such as where the part is kept.")


class ChallengesTable(Table):
    """`[challenges]`: a station is not ready until each of these parts has failed as it must."""

    when: Annotated[
        list[Annotated[Literal["shift", "change"], one_of("shift", "change")]], ONE_OR_MANY
    ] = Field(
        default=["shift", "change"],
        description="In each shift, and after a change of job, recipe, model or camera features.",
    )
    parts: Annotated[list[ChallengePart], ONE_OR_MANY] = Field(
        description="In the order in which they are shown."
    )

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
