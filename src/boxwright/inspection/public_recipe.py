"""`Recipe`: a recipe's rules as users hold them, with a way to judge that keeps no record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.inspection.causes import Cause, FaultError
from boxwright.inspection.detectors import (
    OTHER_VIEWS,
    CheckGiven,
    detecting_with,
    given_by_view,
    given_detections,
    open_for,
)
from boxwright.inspection.engine import Engine
from boxwright.inspection.guards import check_model, check_recipe, fault_of_views
from boxwright.inspection.judging import Measure
from boxwright.inspection.result import PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.models.darknet_model import Names
from boxwright.models.detector import ModelFile
from boxwright.models.model import Model
from boxwright.models.run_settings import RunSettings
from boxwright.recipes.regions import regions_of_view
from boxwright.recipes.rules import Rules
from boxwright.sources.files import Still, given_views
from boxwright.sources.frame import Frame
from boxwright.storage.files import StrPath


class Recipe(Rules):
    """The rules that say what makes a part bad. Read them from a TOML file with `Recipe.load`.

    An `Inspector` applies a recipe and keeps records. To judge without either, use `judge`.
    `sha256` is the recipe's hash, and `lowest_threshold` the confidence that a detector must be
    run at, or under.

    Notes:
        The rules apply in this order: threshold, regions, combining, least size, counts. Combining
        comes before size, so that the fragments of a long scratch are measured together. Defects
        are summed over all images of a part.

        Where a box's best class might not count, the box reports every class that scores enough.
        Otherwise dust at 0.94 could hide a crack at 0.89. That is so if some class is ignored,
        required, allowed, counted or tracked, or if classes differ in least size or regions.

        The guard `model` asks no hash of your own function. But under a recipe that names a model,
        a function runs only if bad reference parts vouch for it, or if it states that hash.

        The guard `repeats` remembers the latest 100,000 frames, and after a restart those of the
        latest live records. These may repeat: stored files in a batch, a `replay` camera, and what
        an `Inspector` without `live=True` is given with no part's name or under the same name.

        The guard `shrink` allows 2 times, or 4 with antialiasing, and counts a resize inside the
        model too. A bad reference part proves its own size. For your own function, the limit is
        twice the longest side of the bad reference parts.

        Some anomaly models are blind at the edge of their input. No part then passes until regions
        leave that margin out. The ERROR gives the box to keep within.

        A recipe is also refused if a bad reference part is an ERROR, or fails only by a check where
        a defect was once found. Image limits are not applied to reference parts.

    Examples:
        >>> recipe = bw.Recipe.load("recipe.toml")
        >>> model = recipe.load_model("plates.onnx")
        >>> image = bw.read_image("bad.jpg")
        >>> recipe.judge(model(image), image).reasons
        'pit: 1 found, 0 allowed'
    """

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a recipe's TOML file, or a `.job`. An unknown key is an error that names a cure."""
        return cls.read(path)

    def __repr__(self) -> str:
        return f"<Recipe {self.file.path}>"

    def load_model(
        self,
        path: StrPath | None = None,
        weights: StrPath | None = None,
        *,
        names: Names = None,
        layout: str | None = None,
        provider: str = "cpu",
        threads: int = 0,
        view: str | None = None,
    ) -> Model:
        """Load a model to run as `inspect` runs it, or raise if `inspect` would refuse it.

        The arguments are `bw.load_model`'s. If the recipe has `[views]`, `view` names one.
        A job needs no `path`, since it holds its models.
        """
        own = self.named_view(view)
        if path is not None:
            file = ModelFile(path, weights, names, layout, provider, threads)
        elif self.job is None or weights or names or layout:
            raise InputError("give the model's `path`. Only a job brings its own, as it was packed")
        else:
            file = given_by_view(self, self.job.models(provider, threads))[view]
        model = open_for(own, file)
        if view is None:
            Engine.open(self, model)
        else:  # The reference parts need all views, so `judge` runs them.
            check_recipe(self)
            check_model(own, detecting_with(own, model).identity)
        settings = own.detector_settings.model_copy(update={"bayer": own.model.bayer})
        return model.with_settings(settings, own.lowest_threshold)

    def judge(
        self,
        detections: Detections | Sequence[Detections] | Mapping[str, Detections],
        image: Any = None,
        *,
        bgr: bool = False,
        view: int | str | None = None,
    ) -> PartResult:
        """Judge a part from detections that you have already. The result is true only for a PASS.

        Whatever an `Inspector` would refuse, or call an ERROR, raises here.

        Args:
            detections: what a detector found in the image. For a part with several views, a list
                of them, or a dict by name.
            image: the image itself, or a list or dict like that of the detections. It may be left
                out only if the recipe has no `[image]`, `[fixture]` or `[calibration]`, and
                no check that looks at pixels.
            bgr: a colour array is in OpenCV's channel order.
            view: which view a single image is: its position from 0, or the name of its file or
                camera. It is needed if a region has `views`, and must be of the same kind.

        Returns:
            The result, with `passed`, the `rules` that were broken, and the `defects` that counted.
        """
        if self.parts.track_class:
            raise InputError("this recipe tracks parts through a video, so use inspect_all")
        found = _by_view(detections, image)
        if image is None and (need := self._need_for_pixels()):
            raise InputError(f"this recipe has {need}, so pass the image: judge(found, image)")

        views: list[Frame | Still]
        if image is None:
            is_named = isinstance(detections, Mapping)
            names = [*map(str, detections)] if is_named else [f"view{n}" for n in range(len(found))]
            views = [Frame(0, None, name, "", None, None) for name in names]
        else:
            views = given_views(image, bgr=bgr)
        if len(views) != len(found):
            raise InputError(f"there are {len(views)} image(s), and detections for {len(found)}")
        first = 0
        if view is not None or not isinstance(detections, Mapping | list | tuple):
            first, name = self._position_and_name(view)
            frame = views[0].read() if isinstance(views[0], Still) else views[0]
            views[0] = replace(frame, name=name or frame.name)

        unseen = [
            InspectedImage(Frame(0, None, each.name, "", None, None), number, found=own)
            for number, (each, own) in enumerate(zip(views, found, strict=True), first)
        ]
        if self.views and (fault := fault_of_views(self, unseen)):
            raise FaultError(*fault)
        engine = self._engine_for(unseen)
        examined = [
            self._without_image(bare)
            if image is None
            else engine.examine(each, bare.view, found=bare.found)
            for each, bare in zip(views, unseen, strict=True)
        ]
        result = engine.conclude(views[0].name if views else "", examined).result
        if result.cause is not None:
            raise FaultError(Cause(result.cause), result.reasons)
        return result

    @cached_property
    def _engines(self) -> dict[str, Engine]:
        """One for each way in which detections were made, so the guards run once for each."""
        return {}

    def _engine_for(self, images: Sequence[InspectedImage]) -> Engine:
        runs = {}
        for view, own in self.each_view.items():
            found = [i.found for i in images if self.for_view(i.view, i.frame.name) is own]
            run = RunSettings.of_predictions(each for each in found if isinstance(each, Detections))
            if run is not None:
                run.check_reaches(own.lowest_threshold)
                run = replace(
                    run, built_in_cut=None
                )  # A full table of boxes changes it each frame.
            runs[view] = run
        key = repr(runs)
        if key not in self._engines:
            given = {
                view or OTHER_VIEWS: given_detections(own, runs[view])
                for view, own in self.each_view.items()
            }
            self._engines[key] = Engine.open(self, given)
        return self._engines[key]

    def _need_for_pixels(self) -> str | None:
        """Name something in the recipe that detections alone cannot satisfy."""
        needs = []
        for own in self.each_view.values():
            tables = {"image": own.image, "fixture": own.reference, "calibration": own.calibration}
            needs += [f"[{name}]" for name, table in tables.items() if table is not None]
            needs += [f"the check {check.name!r}" for check in own.checks if check.needs_pixels]
        return needs[0] if needs else None

    def _without_image(self, image: InspectedImage) -> InspectedImage:
        own = self.for_view(image.view, image.frame.name)
        image = replace(image, regions=regions_of_view(own.regions, image.view, image.frame.name))
        return Measure(own)(CheckGiven(own.lowest_threshold)(image))

    def _position_and_name(self, view: int | str | None) -> tuple[int, str | None]:
        """Refuse to guess the view, since another view's regions could hide a defect."""
        is_position = isinstance(view, int) and not isinstance(view, bool) and view >= 0
        is_name = isinstance(view, str) and view != ""
        if view is not None and not (is_position or is_name):
            raise InputError(f"view must be a position from 0 or a name, not {view!r}")
        kinds = {type(named) for named in self.views_of_regions}
        if kinds == {int, str}:
            raise InputError(
                "this recipe names views both by position and by pattern, and `view` takes only "
                "one of the two. Name them in one way, or pass all of the part's views in a dict"
            )
        if (int in kinds and not is_position) or (str in kinds and not is_name):
            example = "0" if int in kinds else '"7_top.png"'
            raise InputError(
                "this recipe has rules for some views only, so say which one this is: "
                f"judge(found, image, view={example})"
            )
        return (0, view) if isinstance(view, str) else (view or 0, None)


def _by_view(detections: Any, image: Any) -> list[Detections]:
    """List the detections in the order of the images."""
    if not isinstance(detections, Mapping):
        return list(detections) if isinstance(detections, list | tuple) else [detections]
    if image is not None and not (isinstance(image, Mapping) and set(image) == set(detections)):
        raise InputError("the detections are a dict, so the images must be one with the same keys")
    return [detections[name] for name in image or detections]


def rules_of(recipe: Rules | StrPath) -> Rules:
    """Return the rules of a recipe, which is read if it is a path."""
    return recipe if isinstance(recipe, Rules) else Rules.read(recipe)
