"""`JobFile`: a recipe with its models and images in one `.job` file, which is used where it lies.

The recipe is kept byte for byte, so it has the hash that it had as a loose file. The paths in it
are never followed: the manifest says which member stands for each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from pydantic import Field

from boxwright.darknet.names import names_text
from boxwright.errors import FileError, as_typed
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.models.detector import ModelFile
from boxwright.models.graph import Graph
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.tables import VERSION as RECIPE_VERSION
from boxwright.recipes.tables import RecipeTable
from boxwright.storage.files import (
    StrPath,
    mark_as_pictures,
    new_folder,
    refuse_to_replace,
    write_file,
)
from boxwright.storage.hashed_zip import HashedZip
from boxwright.storage.tables import SettingError, Table
from boxwright.storage.toml_file import MAX_BYTES, TomlFile

VERSION = 1
SUFFIX = ".job"
RECIPE_MEMBER = "recipe.toml"

_PACK_AGAIN = "Make it again with `boxwright pack`"


class PackedModel(Table):
    """How one model of a job is opened. Where and on what it runs is no part of a job."""

    file: str = Field(description="The member that is the .onnx file or Darknet's .cfg.")
    weights: str | None = Field(default=None, description="The member with Darknet's weights.")
    names: list[str] | None = Field(default=None, description="Classes that it does not name.")
    layout: str | None = Field(default=None, description="If neither it nor the recipe says.")


class JobManifest(Table):
    """What a job's `manifest.json` says, beside its `version` and its `files`."""

    models: dict[str, PackedModel] = Field(description='By view, or under "*" for all views.')
    images: dict[str, str] = Field(description="The member for each path in the recipe.")


class Unpacked(NamedTuple):
    """A job's files in a folder.

    Attributes:
        recipe: the recipe's file.
        models: the models by view, or under "*" for all views, as an `Inspector` takes them.
        moved: the paths in the recipe that were rewritten, because they led out of its folder.
            If there are any, the recipe no longer has the job's hash.
    """

    recipe: Path
    models: dict[str, ModelFile]
    moved: tuple[str, ...]


def is_job_file(path: StrPath) -> bool:
    """Whether this name is a job's, and not a loose recipe's."""
    return Path(path).suffix.lower() == SUFFIX


def refuse_to_edit_job(path: StrPath) -> None:
    """Raise for a job, where a recipe is about to be changed."""
    if is_job_file(path):
        cure = (
            f"Take its files out with `boxwright unpack {as_typed(path)} -o FOLDER`, change "
            f"that folder's {RECIPE_MEMBER}, and pack it again"
        )
        raise FileError(path, "is a packed job, which is never changed in place", cure)


@dataclass(frozen=True)
class JobFile:
    """A job that was whole when it was read.

    Attributes:
        recipe: its recipe, under the job's own path.
        archive: its members. `archive.sha256` is the hash of all that it holds.
        manifest: what each member is.
    """

    recipe: TomlFile
    archive: HashedZip
    manifest: JobManifest = field(repr=False)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read a job, and raise unless it is whole and holds only what its recipe can use."""
        archive = HashedZip.open(path, VERSION)
        try:
            manifest = JobManifest.checked(**archive.about)
        except SettingError as mistake:
            cause = f"is damaged: in its manifest, {mistake.name} {mistake.cause}"
            raise FileError(path, cause, _PACK_AGAIN) from None
        job = cls(TomlFile.of(path, archive.read(RECIPE_MEMBER, MAX_BYTES)), archive, manifest)
        job._check_members()
        return job

    def models(self, provider: str = "cpu", threads: int = 0) -> dict[str, ModelFile]:
        """Give its models by view, or under "*" for all views, as an engine takes them."""
        opened_as = ModelFile("", provider=provider, threads=threads, inside=self.archive)
        return self._models_under(self.archive.path, opened_as)

    def read_image(self, written: str) -> bytes:
        """Give the image that the recipe names by this path, or raise."""
        if written not in self.manifest.images:
            raise FileError(self.recipe.path, f"does not hold the image {written}", _PACK_AGAIN)
        return self.archive.read(self.manifest.images[written])

    def unpack(self, folder: StrPath) -> Unpacked:
        """Write its files into a new or empty folder, all of them or none."""
        folder = Path(folder)
        refuse_to_replace(folder, force=False)
        moved = {old: new for old, new in self.manifest.images.items() if old != new}
        models = self._models_under(folder, ModelFile(""))
        with new_folder(folder) as partial:
            for member in self.archive.members:
                write_file(partial / member.name, self.archive.read(member.name))
            if moved:
                write_file(partial / RECIPE_MEMBER, _with_paths(self.recipe, moved))
            for image in self.manifest.images.values():
                if "/" in image:  # A reference is no part to inspect or to train on.
                    mark_as_pictures((partial / image).parent)
            for view, model in self.manifest.models.items():
                if model.names:
                    names = PurePosixPath(model.file).with_suffix(".names")
                    write_file(partial / names, names_text(model.names))
                    models[view] = replace(models[view], names=folder / names)
        return Unpacked(folder / RECIPE_MEMBER, models, tuple(moved))

    def _models_under(self, folder: Path, opened_as: ModelFile) -> dict[str, ModelFile]:
        return {
            view: replace(
                opened_as,
                path=folder / model.file,
                weights=folder / model.weights if model.weights else None,
                names=model.names,
                layout=model.layout,
            )
            for view, model in self.manifest.models.items()
        }

    def _check_members(self) -> None:
        used = {RECIPE_MEMBER, *self.manifest.images.values()}
        for image in self.manifest.images.values():
            if PurePosixPath(image).suffix.lower() not in IMAGE_SUFFIXES:
                cause = f"has the image {image!r}, whose name is not an image's"
                raise FileError(self.recipe.path, cause, "Name it as in good.png, and pack again")
        checked = set()
        for model in self.manifest.models.values():
            suffix = PurePosixPath(model.file).suffix.lower()
            if suffix != (".cfg" if model.weights else ".onnx"):
                cause = f"has the model {model.file!r}, which is neither ONNX nor Darknet's"
                raise FileError(self.recipe.path, cause, _PACK_AGAIN)
            used |= {model.file, model.weights or model.file}
            if not model.weights and model.file not in checked:
                checked.add(model.file)
                used |= self._data_of(model.file)
        for name in used:
            self.archive.member(name)
        for name, _, _ in self.archive.members:
            if name not in used:
                cause = f"holds {name!r}, which neither its recipe nor a model uses"
                raise FileError(self.recipe.path, cause, _PACK_AGAIN)
        table = self.recipe.parse(RecipeTable, RECIPE_VERSION)
        if odd := {path for _, path in paths_in(table)} ^ self.manifest.images.keys():
            cause = f"is damaged: its recipe and its manifest disagree on the image {min(odd)}"
            raise FileError(self.recipe.path, cause, _PACK_AGAIN)

    def _data_of(self, model: str) -> set[str]:
        """Name the members with an ONNX model's weights. Raise if it would reach for any more."""
        content, path = self.archive.read(model), self.recipe.path / model
        graph = Graph(path, content)
        if code := graph.code_or_setting():
            cause = f"has {code}, and a job holds no code and no setting of the runtime"
            raise FileError(path, cause, "Export it as plain ONNX")
        members, held = set(), {member.name for member in self.archive.members}
        for name in graph.data_file_names():
            member = str(PurePosixPath(model).parent / name)
            if member not in held or member in members:
                cause = f"cannot be loaded: its weights, {name!r}, are not beside it"
                raise FileError(path, cause, _PACK_AGAIN)
            members.add(member)
        return members


def paths_in(recipe: RecipeTable) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """List every path that a recipe has, each after the keys that lead to it."""
    if recipe.fixture:
        yield ("fixture", "reference"), recipe.fixture.reference
    for name, view in recipe.views.items():
        if view.fixture:
            yield ("views", name, "fixture", "reference"), view.fixture.reference
    for number, part in enumerate(recipe.reference_parts):
        for position, image in enumerate(part.images):
            yield ("reference_parts", number, "images", position, "file"), image.file


def _with_paths(recipe: TomlFile, moved: Mapping[str, str]) -> str:
    table, editor = recipe.parse(RecipeTable, RECIPE_VERSION), RecipeEditor(recipe.text)
    for keys, path in paths_in(table):
        if path in moved and keys[0] != "reference_parts":
            editor.set(*keys, moved[path])
    parts = []
    for part in table.reference_parts:
        images = [i.model_copy(update={"file": moved.get(i.file, i.file)}) for i in part.images]
        parts.append(part.model_copy(update={"images": images}))
    if parts != table.reference_parts:
        editor.set_reference_parts(parts)
    return editor.text
