"""The stages that hold an image against the recipe's `[image]` table.

A detector finds nothing in an image that shows nothing, so such an image is an ERROR. Where a large
defect could be what makes the image unusual, the image gets a doubt in place of a fault: its part
can then FAIL, and cannot PASS.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.stages import InspectedImage
from boxwright.quality.limits import ImageLimits
from boxwright.quality.refusals import ImageCheck
from boxwright.recipes.checklist import Checklist
from boxwright.recipes.regions import PlacedRegion, are_ignored


@dataclass(frozen=True)
class CheckImage:
    """Checks size, exposure, sharpness, noise and colour. `bits` is the recipe's depth."""

    limits: ImageLimits
    bits: int | None = None
    name: str = "check"
    usual_cause: Cause = Cause.UNFIT_IMAGE

    def __call__(self, image: InspectedImage) -> InspectedImage:
        check = self.limits.check(
            image.to_sample, bits=self.bits, view=image.view, name=image.frame.name
        )
        cause = Cause.WRONG_IMAGE_SIZE if check.has_wrong_size else Cause.UNFIT_IMAGE
        return _checked(image, check, cause, self.limits)


@dataclass(frozen=True)
class CheckPresence:
    """Checks that the part is there and wholly in view. It follows the fixture, if there is one.

    A thing that is missing from its place changes the view, however large it is. So what is
    unusual only in the places of `checks` is left to those, and forbids only a PASS.
    """

    limits: ImageLimits
    bits: int | None = None
    checks: Checklist = field(default_factory=Checklist)
    name: str = "check"
    usual_cause: Cause = Cause.PART_NOT_FOUND

    def __call__(self, image: InspectedImage) -> InspectedImage:
        limits = self.limits.frame_for(image.view, image.frame.name)
        assert limits is not None  # `CheckImage` has refused an image that no view covers.
        ignored = partial(are_ignored, regions=image.regions) if image.regions else None
        check = limits.check_presence(image.to_sample, self.bits, image.pose, ignored)
        if not check.may_be_a_defect and (places := self._places_in(image)):
            ignored = partial(are_ignored, regions=(*image.regions, *places))
            if limits.check_presence(
                image.to_sample, self.bits, image.pose, ignored
            ).may_be_a_defect:
                doubts = tuple(replace(each, may_be_a_defect=True) for each in check.refusals)
                check = replace(check, refusals=doubts)
        return _checked(image, check, Cause.PART_NOT_FOUND, self.limits)

    def _places_in(self, image: InspectedImage) -> list[PlacedRegion]:
        places = self.checks.places(image.pose)
        wanting = [check for check in self.checks.counts if check.min and check.points]
        return [PlacedRegion("ignore", places[check.name]) for check in wanting]


def _checked(
    image: InspectedImage, check: ImageCheck, cause: Cause, limits: ImageLimits
) -> InspectedImage:
    """The measures stay with a refused image too, since its record needs them most."""
    image = replace(image, check=check if image.check is None else image.check + check)
    if check.is_fit:
        return image
    # Where a part has several views, the engineer needs to know which camera to look at.
    message = f"{image.frame.name}: {check.message}" if limits.views else check.message
    if check.may_be_a_defect:
        return replace(image, doubt=image.doubt or Fault(cause, message))
    return replace(image, fault=Fault(cause, message))
