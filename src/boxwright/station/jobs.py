"""`Job`: a recipe and its model, loaded, and whether they fit the cameras."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from boxwright.errors import InputError
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.detectors import (
    OTHER_VIEWS,
    AnyDetector,
    Detecting,
    Detectors,
    RunCallable,
    RunModel,
    detecting_by_view,
)
from boxwright.inspection.engine import Engine, stages_for
from boxwright.inspection.guards import CheckSight, misfit_of_views
from boxwright.inspection.stages import Stage
from boxwright.models.detector import ModelFile
from boxwright.models.function_file import named_models
from boxwright.models.model import Model
from boxwright.models.providers import Provider
from boxwright.recipes.rules import Rules
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.frame import Frame, names_view
from boxwright.station.plc_details import DetailOrder
from boxwright.station.releases.versions import JobVersion
from boxwright.station.settings import JobTable

BAYER_CURE = (
    "Set the camera's PixelFormat to that Bayer pattern, or change the recipe's model.bayer"
)


@dataclass(frozen=True)
class Job:
    """A loaded recipe and model. It never changes, so a part is judged by its own job alone.

    `version` is its number among the job's versions, or None if it could not be stored.
    """

    table: JobTable
    engine: Engine
    version: int | None = None

    @classmethod
    def open(cls, table: JobTable, rules: Rules, models: Detectors) -> Self:
        """Load the models, and raise unless the recipe's guards allow verdicts with them."""
        engine = Engine.open(rules, models)
        engine.prepare_to_share_cores()
        return cls(table, engine)

    @property
    def rules(self) -> Rules:
        """The recipe."""
        return self.engine.rules

    @property
    def identity(self) -> str:
        """This is equal for two jobs that judge alike."""
        return f"{self.table.number}:{self.rules.sha256}:{self.engine.model.sha256}"

    @cached_property
    def detail_order(self) -> DetailOrder:
        """What the bits and values that a PLC is sent stand for."""
        return DetailOrder.of(self.table.plc, self.rules, self.engine.class_names)

    @property
    def models(self) -> dict[str | None, Model]:
        """The model of each view that runs one of ours, and not a function."""
        stages = {view: detecting_stage(self.engine, view) for view in self.engine.stages}
        return {view: each.model for view, each in stages.items() if isinstance(each, RunModel)}

    def class_names(self, view: str | None) -> list[str]:
        """List the classes of a view's model, or of all. A function does not tell its own."""
        views = list(self.engine.stages) if view is None else [view]
        models = self.models
        names = [models[each].class_names if each in models else [] for each in views]
        return list(dict.fromkeys(name for own in names for name in own)) if all(names) else []

    def is_version(self, version: JobVersion) -> bool:
        """Whether it has that version's recipe and model."""
        return self.rules.sha256 == version.recipe_sha256 and self._has_model_of(version)

    def can_run(self, rules: Rules, version: JobVersion) -> bool:
        """Whether its models, as they are loaded, are what a version with these rules needs."""
        ours, theirs = (
            {view: own.model for view, own in each.each_view.items()}
            for each in (self.rules, rules)
        )
        return ours == theirs and self._has_model_of(version)

    def with_rules(self, rules: Rules) -> Self:
        """Open other rules with the models that are loaded, or raise if a guard refuses them."""
        return self.open(self.table, rules, self._detectors_for(rules))

    def unproven_engine(self, rules: Rules) -> Engine:
        """Do the same at once, without the guards. It is for previews, and must judge no part."""
        detecting, stages = detecting_by_view(rules, self._detectors_for(rules)), {}
        for view, own in rules.each_view.items():
            sight = replace(sight_stage(self.engine, view), rules=own)
            stages[view] = (*stages_for(own, detecting[view].stage), sight)
        return replace(self.engine, rules=rules, stages=stages)

    def _has_model_of(self, version: JobVersion) -> bool:
        model = self.engine.model
        return (model.sha256, model.setup) == (version.model_sha256, version.model_setup)

    def _detectors_for(self, rules: Rules) -> Detectors:
        """A function keeps its lock, so that it still gets one image at a time."""
        detectors: dict[str, AnyDetector] = {}
        for view, own in rules.each_view.items():
            stage = detecting_stage(self.engine, view)
            stage = replace(stage, rules=own) if isinstance(stage, RunCallable) else stage
            detecting = Detecting(stage, self.engine.models[view])
            detectors[view or OTHER_VIEWS] = (
                stage.model if isinstance(stage, RunModel) else detecting
            )
        return detectors

    def named_for_view(self, camera: str, frame: Frame) -> Frame:
        """Put a camera's name before that of its file, if only that tells the recipe's view."""
        view = self.rules.table.views.get(camera)
        if (
            view is None
            or not view.goes_by_name
            or names_view(view.chosen_by(camera), 0, frame.name)
        ):
            return frame
        folder, file = posixpath.split(frame.name)
        return replace(frame, name=posixpath.join(folder, f"{camera}_{file}"))

    def fault_of_frame(self, camera: str, frame: Frame) -> Fault | None:
        """Return a fault if a camera's frame failed, or was taken for another job."""
        if frame.image is None:
            return Fault(Cause.CAMERA_FAILED, frame.error or f"{frame.name} gave no image")
        if frame.features != self.table.features_of(camera):
            return Fault(Cause.NOT_READY, f"camera {camera} had the features of another job")
        return None

    def check_fits(self, cameras: Sequence[Camera]) -> None:
        """Raise unless the recipe is one for these cameras."""
        parts, recipe = self.rules.parts, self.table.recipe
        runs_free = any(camera.trigger == "free" for camera in cameras)
        if parts.track_class and not runs_free:
            raise InputError(f'{recipe} tracks parts, so it needs a camera with trigger = "free"')
        if runs_free and not parts.track_class:
            raise InputError(
                f"the camera runs free, and {recipe} does not say how to tell the parts apart. "
                "Set track_class in its [parts], or give the camera a trigger"
            )
        if cameras and parts.images not in (None, len(cameras)):
            raise InputError(
                f"{recipe} expects {parts.images} image(s) of a part, and there are "
                f"{len(cameras)} camera(s). Change its parts.images, or the cameras"
            )
        if misfit := self.depth_misfit(cameras):
            raise InputError(f"{misfit}. Change the pixel format, or the recipe's model.bits")
        if misfit := self.colour_misfit(cameras):
            raise InputError(f"{misfit}. {BAYER_CURE}")
        self._check_views_exist(cameras)
        _ = self.detail_order  # It raises if the job's table names a check that is not there.

    def _check_views_exist(self, cameras: Sequence[Camera]) -> None:
        """The names of files, and of images that are handed in, are known only part by part."""
        names = [camera.name for camera in cameras]
        plays_files = any(camera.plays_files for camera in cameras)
        are_known = all(view.position is not None for view in self.rules.table.views.values())
        can_tell = self.rules.views and cameras and (are_known or not plays_files)
        if can_tell and (misfit := misfit_of_views(self.rules, list(enumerate(names)))):
            raise InputError(f"with these cameras, no part fits {self.table.recipe}: {misfit}")
        for view in self.rules.views_of_regions:
            if not cameras or (isinstance(view, str) and plays_files):
                continue
            if not any(names_view(view, position, name) for position, name in enumerate(names)):
                raise InputError(
                    f"{self.table.recipe} has a region for the view {view!r}, which is none of the "
                    f"cameras ({', '.join(names)}). Give a camera's name, or its position from 0"
                )

    def colour_misfit(self, cameras: Sequence[Camera]) -> str | None:
        """Say so if the recipe would develop frames that are in colour, or have another pattern."""
        for position, camera in enumerate(cameras):
            wanted = self.rules.rules_of_image(position, camera.name).model.bayer
            if wanted and camera.gives_colour and not self.takes_raw(position, camera):
                return (
                    f"{self.table.recipe} is for raw {wanted} frames, and camera {camera.name} "
                    f"gives {camera.bayer or 'colour'}"
                )
        return None

    def takes_raw(self, position: int, camera: Camera) -> bool:
        """Whether the recipe develops this camera's Bayer frames itself."""
        wanted = self.rules.rules_of_image(position, camera.name).model.bayer
        return wanted is not None and wanted == camera.bayer

    def depth_misfit(self, cameras: Sequence[Camera]) -> str | None:
        """Say so if a camera's depth is not the recipe's. The model would see too dark an image.

        An 8-bit camera needs no `bits`, and may stand beside deeper ones that do.
        """
        has_several = (self.rules.parts.images or len(self.rules.views)) > 1
        for position, camera in enumerate(cameras):
            stated = self.rules.rules_of_image(position, camera.name).model.bits
            if camera.bits in (None, stated or 8) or (camera.bits == 8 and has_several):
                continue
            wanted = f"is for {stated}" if stated else "states no bits"
            return (
                f"camera {camera.name} gives {camera.bits} bits, and {self.table.recipe} {wanted}"
            )
        return None


def detecting_stage(engine: Engine, view: str | None) -> Stage:
    """Return the stage that runs a view's detector."""
    return next(stage for stage in engine.stages[view] if stage.name == "detect")


def sight_stage(engine: Engine, view: str | None) -> CheckSight:
    """Return the stage that knows at which sizes the reference parts have proved a view."""
    return next(stage for stage in engine.stages[view] if isinstance(stage, CheckSight))


def provider_of(table: JobTable, folder: Path) -> str:
    """Give what a job's models run on. Paths among its options start at the station's folder."""
    return str(Provider.parse(table.provider).relative_to(folder))


def models_of(table: JobTable, folder: Path, threads: int, rules: Rules) -> Detectors:
    """Give the models that a job's table names, or else those of its packed job."""
    if table.model is None and rules.job is not None and not (table.weights or table.names):
        return rules.job.models(provider_of(table, folder), threads)
    if table.model is None:
        raise InputError(f'{table.title} has no model. Add a line such as model = "boards.onnx"')
    weights = folder / table.weights if table.weights else None
    names = folder / table.names if table.names else None
    opened_as = ModelFile("", weights, names, provider=provider_of(table, folder), threads=threads)
    return named_models(table.model, opened_as, folder)
