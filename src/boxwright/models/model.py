"""`Model`: an image in, `Detections` out."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.adapters.maps import region_columns
from boxwright.detections.container import Detections
from boxwright.errors import BoxwrightWarning, InputError, did_you_mean
from boxwright.masks.regions import Regions
from boxwright.media.bayer import Mosaic, Pixels, checked_pixels
from boxwright.models.anomalib import AnomalyReader
from boxwright.models.box_reader import BoxReader
from boxwright.models.class_scores import LabelReader, ScoreReader
from boxwright.models.description import ModelDescription, Recognition, describe
from boxwright.models.layouts.detr import input_size_for
from boxwright.models.prepare import Placement, Preparation
from boxwright.models.run_settings import RunSettings
from boxwright.models.session import Outputs, Session
from boxwright.models.settings import INPUT_HANDLING, MAP_READING, DetectorSettings
from boxwright.models.tiling import Found, TileChoice, checked_overlap, run_on_tiles
from boxwright.threads import in_groups, map_ahead

DEFAULT_CONFIDENCE = 0.25
# One threshold, or one per class name or id; the key "*" stands for the classes not named.
Confidence: TypeAlias = float | Mapping[Any, float]
Reader: TypeAlias = BoxReader | AnomalyReader | ScoreReader | LabelReader


class _Thresholds(NamedTuple):
    """The usual threshold, and those of single classes by id."""

    default: float
    by_class: dict[int, float]

    @property
    def least(self) -> float:
        return min([self.default, *self.by_class.values()])

    def of(self, class_id: Array) -> Array:
        return np.array([self.by_class.get(i, self.default) for i in class_id.tolist()])


@dataclass
class Model:
    """A detector, made by `load_model`. `confidence`, `iou` and `every_class` may be set later.

    A call changes nothing in it, so several threads may share one model. Nor does any change to its
    files, which are read once.

    Attributes:
        name: that of its file.
        layout: the family that its output is read as.
        class_names: by id; empty if the model has none.
        size_wh: its input size; None if that follows the image.
        sha256: of all its files together, such as Darknet's cfg and weights.
        built_in_cut: the score under which it drops boxes inside its graph, if it does.
        settings: what was stated about it. Its calls develop raw frames, tile and combine if
            these say so.
        confidence: boxes that score this or more are kept.
        iou: the NMS threshold, per class; None for no NMS.
        bits: the depth of frames that are stored in 16 bits. Without it, they are refused.
        every_class: a box reports each class that scores enough, not only its best. Thresholds
            per class imply this, so that one class cannot hide another.
        counts_from: a frame is refused if the model's table of boxes is full down to this score.
            By default it is the confidence, but at least 0.25.
        prepares_on_one_core: whether no second thread helps to shrink a large frame.

    Notes:
        **Boxes** are suppressed first, and then clipped to the image. A box that lies wholly in a
        letterbox's padding is left out. A frame raises if a score is NaN or outside 0 to 1, a box
        is NaN, or a class id is not whole or has no name. It also raises if a box that scores 0.25
        or more has no area, lies outside the input or is not in pixels.

        **A full table.** Some models give a fixed number of boxes. If the weakest row reaches both
        the confidence and `counts_from`, the frame raises. If the table is full only of fainter
        boxes, `made_by.built_in_cut` rises, so that no lower threshold is tuned on them. A table of
        under 20 rows is taken as complete unless the graph shows a top-k or an NMS.

        **Regions of a map** are the pixels that score `mask_level` or more and touch by an edge or
        a corner. A region scores its peak. The confidence decides which regions are kept, and never
        changes an outline. A segmentation's peak under the level is outlined at half the level, or
        a quarter, and so on; it is left out if it runs into a higher peak there. Sizes come in
        steps of one cell of the map. A map of class ids needs names, and all its regions score 1.

        **Anomalies.** The best region has the image's score, and the others have their peak but no
        more than that. Without a region, the whole frame is one detection, which no rule on size or
        place can drop. A recipe with `allowed` is refused, as it is for a classifier. If a rule on
        size or place drops the best region, the others decide on the map's scale. Such a recipe is
        refused if its threshold is over both 0.5 and `mask_level`.

        **Classes that exclude each other.** The likeliest defect scores the chance of any defect. A
        frame that is 40% OK, 31% pit and 29% crack gives a pit at 0.6 and a crack at 0.29. So a
        threshold of 0.5 counts all that the framework's argmax calls a defect.

        **A single score.** One name says what a high score means, and two names say what a low and
        a high score mean. Without names, high is a defect in a segmentation, and a classifier needs
        `background`.

    Examples:
        >>> model = bw.load_model("plates.onnx")
        >>> found = model(bw.read_image("bad.jpg"))
        >>> found.data["class_name"].tolist(), found.made_by.model_sha256 == model.sha256
        (['pit'], True)
    """

    name: str
    layout: str
    class_names: list[str]
    size_wh: tuple[int, int] | None
    sha256: str
    built_in_cut: float | None
    _: KW_ONLY
    settings: DetectorSettings = field(repr=False)
    confidence: Confidence
    iou: float | None
    bits: int | None
    every_class: bool = False
    counts_from: float | None = field(default=None, repr=False)
    prepares_on_one_core: bool = field(default=False, repr=False)
    session: Session = field(repr=False)
    preparation: Preparation = field(repr=False)
    reader: Reader = field(repr=False)
    recognition: Recognition = field(repr=False)
    _loaded_at: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._loaded_at = self._thresholds().least
        if self.settings.tile:
            self._check_tiles(self.settings.tile, self.settings.overlap)
            # Both are slow the first time, and the first part on a line must not wait for them.
            self.images_per_run()
            self.session.on_one_core()

    def __call__(
        self,
        image: Pixels,
        *,
        confidence: Confidence | None = None,
        iou: float | None = None,
        bgr: bool = False,
    ) -> Detections:
        """Find the detections, best first, in the pixels of `image`: RGB or grey, 8 or 16 bits."""
        model = self
        if confidence is not None or iou is not None:
            model = copy(self)
            model.confidence = self.confidence if confidence is None else confidence
            model.iou = self.iou if iou is None else iou
        if model._thresholds().least != self._loaded_at:
            model.warn_if_under_cut()
        return model._detect(image, bgr)

    def on_tiles(
        self,
        image: Array,
        tile_wh: tuple[int, int],
        overlap: int | tuple[int, int],
        class_agnostic: bool = False,
    ) -> Detections:
        """Find what a call would if the settings had these tiles, as `detect_tiled` does."""
        settings = self.settings.with_tiles(tile_wh, checked_overlap(tile_wh, overlap))
        return replace(self, settings=settings)._detect(image, False, class_agnostic)

    def on_needed_tiles(self, image: Array, needed: TileChoice | None) -> Detections:
        """Find all that a call would in the tiles that are needed, and maybe nothing elsewhere."""
        return self._detect(image, False, needed=needed)

    def detect_each(self, images: Sequence[Array]) -> list[Detections]:
        """Find what a call on each frame would. They share a batch, if the file fixes one."""
        if self.settings.tile or self.frames_per_run == 1:
            return [self(image) for image in images]
        developed = [self.developed(image) for image in images]
        return [self._finished(found) for found in self._run_on_each(developed, self._read)]

    def describe(self, image: Array | None = None) -> ModelDescription:
        """Say what was recognised and why, and time the model, as `boxwright model` does.

        With an image, the description also has its detections, and a warning if it is shrunk so
        far that thin defects can be lost. Print the result, or take its `as_json()`.
        """
        return describe(self, image)

    def developed(self, image: Array) -> Array:
        """Give the frame as the network gets it: a raw Bayer frame becomes RGB."""
        return np.asarray(self._to_sample(image))

    def _to_sample(self, image: Pixels) -> Pixels:
        if self.settings.bayer is None:
            return checked_pixels(image)
        return Mosaic(np.asarray(image), self.settings.bayer)

    # Settings

    @property
    def mask_level(self) -> float | None:
        """The score at which regions are outlined, if the model gives a map of scores."""
        return None if isinstance(self.reader, BoxReader) else self.reader.as_json()["mask_level"]

    @property
    def run_settings(self) -> RunSettings:
        """Which model this is and how it is set, as `run.json` and `Detections.made_by` have it."""
        given = self.confidence if isinstance(self.confidence, Mapping) else {"*": self.confidence}
        confidence = {"*": DEFAULT_CONFIDENCE} | {str(key): float(given[key]) for key in given}
        is_map = not isinstance(self.reader, BoxReader)
        in_effect = {
            "size": self.size_wh,
            "iou": self.iou,
            "bits": self.bits,
            "layout": self.layout,
            "every_class": self.every_class or is_map or len(confidence) > 1,
        }
        return RunSettings(
            model_sha256=self.sha256,
            class_names=self.class_names,
            confidence=confidence,
            detector=self.settings.model_copy(update=in_effect),
            built_in_cut=self.built_in_cut,
            layout_stated=self.settings.layout is not None,
            stated_names=self.recognition.stated_names,
            inner_size=self.recognition.inner_size_wh,
            blind_edge=self.recognition.blind_edge,
        )

    def with_settings(
        self, settings: DetectorSettings, threshold: float, keep_from: float | None = None
    ) -> Self:
        """Give a copy that runs as a recipe says, and misses no box that scores `threshold`.

        Args:
            settings: the recipe's. Those that were settled at load must agree with the model.
            threshold: the least score that can change a verdict.
            keep_from: a lower score, from which boxes are reported as far as the model gives them.
        """
        self._check_loaded_as(settings)
        self.run_settings.check_reaches(threshold)
        for_frames = {"tile", "overlap", "combine_gap", "bayer"}
        changes = settings.model_dump(include=for_frames) | settings.model_dump(exclude_none=True)
        return replace(
            self,
            settings=self.settings.model_copy(update=changes),
            confidence=threshold if keep_from is None else min(keep_from, threshold),
            counts_from=threshold,
            iou=self.iou if settings.iou is None else settings.iou,
            bits=settings.bits or self.bits,
            every_class=bool(settings.every_class),
        )

    def warn_if_under_cut(self) -> None:
        """Warn if the confidence asks for scores that the model never gives."""
        least, cut = self._thresholds().least, self.built_in_cut
        if cut is not None and least < cut:
            message = (
                f"The model drops scores under {cut:g} inside its graph, so a threshold of "
                f"{least:g} acts as {cut:g}, and no recipe can count from lower. Export it without "
                "NMS, or with a lower confidence."
            )
            warnings.warn(message, BoxwrightWarning, stacklevel=3)

    def _check_loaded_as(self, settings: DetectorSettings) -> None:
        in_effect = {key: getattr(self.preparation, key) for key in INPUT_HANDLING}
        in_effect |= {"size": self.size_wh, "layout": self.layout}
        if isinstance(self.reader, BoxReader):
            in_effect |= {"class_slots": self.reader.slots.rule, **dict.fromkeys(MAP_READING)}
        else:
            in_effect |= {"class_slots": "all", **self.reader.as_json()}
            in_effect["background"] = tuple(sorted(in_effect["background"] or ()))
        for key, value in in_effect.items():
            stated = getattr(settings, key)
            # A background may have been stated by its number, and be in effect by its name.
            if stated not in (None, value, getattr(self.settings, key)):
                raise InputError(
                    f"the model was loaded with {key} {value}, and the recipe has {stated}. "
                    "Pass its file, or load it with recipe.load_model"
                )

    def _check_tiles(self, tile_wh: tuple[int, int], overlap: int | tuple[int, int]) -> None:
        needed = 2 * np.array(self.run_settings.blind_margin(tile_wh[::-1]))
        if (np.array(checked_overlap(tile_wh, overlap)) < needed).any():
            raise InputError(
                "the model is blind at the edge of each tile, so strips of the frame would never "
                f"be seen. Give an `overlap` of at least {needed.max()}"
            )

    def _thresholds(self) -> _Thresholds:
        confidence = self.confidence
        given = dict(confidence) if isinstance(confidence, Mapping) else {"*": confidence}
        for value in given.values():
            if not 0 <= value <= 1:
                raise InputError(f"confidence must be from 0 to 1, such as 0.5, not {value:g}")
        default = given.pop("*", DEFAULT_CONFIDENCE)
        return _Thresholds(default, {self._class_id(key): value for key, value in given.items()})

    def _class_id(self, key: Any) -> int:
        if key in self.class_names:
            return self.class_names.index(key)
        number = str(key).removeprefix("class_")
        if number.isdecimal() and (not self.class_names or int(number) < len(self.class_names)):
            return int(number)
        raise InputError(
            f"the model has no class {key!r}. {did_you_mean(str(key), self.class_names)}"
        )

    def _name_of(self, class_id: int) -> str:
        is_named = class_id < len(self.class_names)
        return self.class_names[class_id] if is_named else f"class_{class_id}"

    # Running the network

    @property
    def frames_per_run(self) -> int:
        """How many frames fill a fixed batch. With tiles, those of one frame fill it."""
        return 1 if self.settings.tile else self.images_per_run()

    def side_by_side(self, calls: int | None) -> tuple[Self, int]:
        """For so many calls, give the model to make them on, and how many to make at once."""
        workers = self.session.runs_at_once(calls)
        if workers == 1:
            return self, 1
        on_one_core = copy(self)
        on_one_core.session = self.session.on_one_core()
        return on_one_core, workers

    def images_per_run(self) -> int:
        """Count the frames or tiles that go through at once. Only a fixed batch takes several."""
        if self.size_wh is None:
            return 1
        return self.session.images_per_run((1, self.preparation.channels, *self.size_wh[::-1]))

    def _prepared(self, pixels: Pixels, bgr: bool) -> tuple[Array, Placement]:
        size_wh = self.size_wh or input_size_for(pixels.shape)
        on_one_core = self.prepares_on_one_core or self.session.cores == 1
        return self.preparation.apply(
            pixels, size_wh, bgr=bgr, bits=self.bits, on_one_core=on_one_core
        )

    def _run_on_each(
        self,
        images: Sequence[Array],
        read: Callable[[Outputs, Placement], Found],
        bgr: bool = False,
    ) -> Iterator[Found]:
        """Run several images, each on a core of its own. Results and failures come in order."""
        groups = list(in_groups(images, self.images_per_run()))
        model, workers = self.side_by_side(len(groups))

        def run(group: list[Array]) -> list[Found]:
            planes, placements = zip(*(model._prepared(image, bgr) for image in group), strict=True)
            return list(map(read, model.session.run_together(planes), placements))

        results = map_ahead(run, groups, workers) if workers > 1 else map(run, groups)
        return itertools.chain.from_iterable(results)

    def _detect(
        self,
        image: Pixels,
        bgr: bool,
        class_agnostic: bool = False,
        needed: TileChoice | None = None,
    ) -> Detections:
        settings, pixels = self.settings, self._to_sample(image)
        bgr = bgr and settings.bayer is None
        if settings.tile is None:
            planes, placement = self._prepared(pixels, bgr)
            return self._finished(self._read(self.session.run(planes), placement))
        gives_boxes = isinstance(self.reader, BoxReader)
        read: Any = self._read if gives_boxes else self._read_regions
        found: Any = run_on_tiles(
            np.asarray(pixels),
            partial(self._run_on_each, read=read, bgr=bgr),
            settings.tile,
            settings.overlap,
            class_agnostic,
            needed=needed,
            combine_gap=settings.combine_gap or 0,
        )
        return self._finished(found if gives_boxes else self._detections_of(found, pixels.shape))

    # Reading its outputs

    def _read(self, outputs: Outputs, placement: Placement) -> Detections:
        if not isinstance(self.reader, BoxReader):
            regions = self._read_regions(outputs, placement)
            return self._detections_of(regions, placement.image_wh[::-1])
        thresholds = self._thresholds()
        every_class = self.every_class or bool(thresholds.by_class)
        named = self.session.by_name(outputs)
        found = self.reader.candidates(named, placement, thresholds.least, every_class)
        per_row = thresholds.of(found.class_id) if thresholds.by_class else None
        detections = self._named(self.reader.columns(found, placement, self.iou, per_row))
        if found.full_at > 0 and found.full_at >= thresholds.least:
            self._check_room(found.full_at)
            cut = max(float(np.nextafter(found.full_at, 2)), self.built_in_cut or 0)
            detections.made_by = replace(detections.made_by, built_in_cut=cut)
        return detections

    def _check_room(self, full_at: float) -> None:
        if full_at >= (DEFAULT_CONFIDENCE if self.counts_from is None else self.counts_from):
            raise InputError(
                f"the model's table of boxes is full, and its weakest row scores {full_at:.2f}, so "
                "a defect may have been dropped. Export it without NMS or with a larger max_det, "
                "or run it on tiles"
            )

    def _read_regions(self, outputs: Outputs, placement: Placement) -> Regions:
        assert not isinstance(self.reader, BoxReader)
        return self.reader.read(self.session.by_name(outputs), placement, self._thresholds().least)

    def _detections_of(self, found: Regions, image_shape: tuple[int, ...]) -> Detections:
        found = found.best_first(self._thresholds().of(found.class_id))
        return self._named(region_columns(found, (image_shape[0], image_shape[1]), None))

    def _named(self, columns: dict[str, Any]) -> Detections:
        names = np.array([self._name_of(i) for i in columns["class_id"].tolist()], str)
        columns["data"] = {"class_name": names}
        found = Detections(**columns)
        found.made_by = self.run_settings
        return found

    def _finished(self, found: Detections) -> Detections:
        if self.settings.combine_gap is None:
            return found
        combined = found.with_combined(self.settings.combine_gap)
        combined.made_by = found.made_by
        return combined
