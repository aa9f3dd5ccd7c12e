"""`Target`: what is done alike for every platform that gets a wheel."""

import shutil
import sys
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from scripts.platforms.tools import (
    BUILD,
    PYTHON_VERSION,
    REPOSITORY,
    Word,
    announce,
    do_once,
    make_once,
    run,
)

DIST = REPOSITORY / "dist"


class Target(ABC):
    """A platform. Its wheel is built, and its Python set up, when each is first needed."""

    name: str
    # As `uv --python-platform` names it.
    uv_platform: str
    extras: tuple[str, ...]

    def __init__(self) -> None:
        self.folder = BUILD / self.name
        self.environment = self.folder / "environment"
        self.requirements = self.folder / "requirements.txt"

    @cached_property
    def wheel(self) -> Path:
        """The wheel in dist/. Only the C++ that has changed is compiled again."""
        announce(f"Building the wheel for {self.name}")
        built = self.folder / "wheel"
        shutil.rmtree(built, ignore_errors=True)
        finished = self._build_wheel(built)
        DIST.mkdir(exist_ok=True)
        return Path(shutil.copy(finished, DIST))

    @cached_property
    def wheel_contents(self) -> str:
        """Text that is the same for two builds with the same files."""
        with zipfile.ZipFile(self.wheel) as wheel:
            return "\n".join(f"{file.filename} {file.CRC}" for file in wheel.infolist())

    def install(self) -> None:
        """Give its Python the wheel and the packages that it needs, where these have changed."""
        make_once(self.environment, f"{self.environment} {PYTHON_VERSION}", self._make_environment)
        # pip would list what the wheel needs on this computer, which is not the same.
        run(
            *("uv", "pip", "compile", "pyproject.toml", "--quiet", "--no-header", "--no-annotate"),
            *(f"--extra={extra}" for extra in self.extras),
            *("--only-binary=:all:", *self._uv_options(), "--output-file", self.requirements),
        )
        packages = self.requirements.read_text()
        # The wheel comes first, since pip asks the installed one what it needs.
        do_once(self.environment / ".has-wheel", self.wheel_contents, self._install_wheel)
        do_once(self.environment / ".has-packages", packages, self._install_packages)

    @abstractmethod
    def python(self, *arguments: Word, cwd: Path = REPOSITORY) -> None:
        """Run its Python with no network but loopback, and raise if that fails."""

    @abstractmethod
    def _build_wheel(self, folder: Path) -> Path:
        """Return a wheel with its final name, somewhere in this folder."""

    @abstractmethod
    def _make_environment(self, folder: Path) -> None:
        """Make an environment that has no packages yet."""

    @abstractmethod
    def _install_packages(self) -> None:
        """Install the `requirements`."""

    @abstractmethod
    def _install_wheel(self) -> None:
        """Install the wheel alone, in the place of any earlier one."""

    def _uv_options(self) -> list[str]:
        return [f"--python-platform={self.uv_platform}", f"--python-version={PYTHON_VERSION}"]

    def _compile(self, folder: Path, settings: Mapping[str, Word]) -> Path:
        """Run the project's own build, with these settings of scikit-build-core."""
        settings = {"build-dir": self.folder / "cmake", **settings}
        run(
            *(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder),
            *(f"-C{key}={value}" for key, value in settings.items()),
            *("-Clogging.level=ERROR", "-Cbuild.tool-args=--quiet"),
        )
        return next(folder.glob("*.whl"))

    def _cross_compile(self, folder: Path, tag: str, suffix: str, python: Path) -> Path:
        """Build for another platform, against its own Python and its own NumPy headers.

        Args:
            tag: the wheel's platform tag.
            suffix: how that Python wants the name of an extension module to end.
            python: where that Python was unpacked, which the toolchain file looks into.
        """
        numpy = make_once(
            self.folder / "numpy",
            PYTHON_VERSION,
            lambda to: run(
                "uv", "pip", "install", "--quiet", *self._uv_options(), "--target", to, "numpy>=2"
            ),
        )
        interpreter = "cp" + PYTHON_VERSION.replace(".", "")
        defines: dict[str, Word] = {
            "CMAKE_TOOLCHAIN_FILE": Path(__file__).with_name(f"{self.name}.cmake"),
            "CMAKE_FIND_ROOT_PATH": python,
            "Python_NumPy_INCLUDE_DIRS": numpy / "numpy" / "_core" / "include",
            "TARGET_PYTHON_VERSION": PYTHON_VERSION,
            # nanobind would otherwise name the module for the Python that runs the build.
            "SKBUILD_SOABI": Path(suffix).stem.lstrip("."),
            "NB_SUFFIX": suffix,
            "NB_SUFFIX_S": suffix,
        }
        settings: dict[str, Word] = {
            "cmake.python-hints": "false",
            "wheel.tags": f"{interpreter}-{interpreter}-{tag}",
            **{f"cmake.define.{name}": value for name, value in defines.items()},
        }
        return self._compile(folder, settings)
