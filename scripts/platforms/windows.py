"""Windows on x86-64: built with MinGW-w64 against conda-forge's Python, and run under Wine."""

import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from scripts.platforms.target import Target
from scripts.platforms.tools import (
    PYTHON_VERSION,
    REPOSITORY,
    Word,
    install_debian_packages,
    make_once,
    run,
    without_network,
)

_COMPILER = "g++-mingw-w64-x86-64-posix"
_C_COMPILER = "x86_64-w64-mingw32-gcc-posix"
# Microsoft's own C and C++ libraries come with that Python. Wine's lack functions that NumPy calls.
_MICROSOFTS = "ucrtbase", "msvcp140", "msvcp140_1", "vcruntime140", "vcruntime140_1"
# Python hides these options on a Windows that lacks them. It cannot know that Wine 8 does.
_SITE_CUSTOMIZE = """\
import _socket

del _socket.TCP_KEEPIDLE, _socket.TCP_KEEPINTVL, _socket.TCP_KEEPCNT
"""


class Windows(Target):
    """A Windows PC with no compiler and no network, and Boxwright in a virtual environment."""

    name = "windows"
    uv_platform = "x86_64-pc-windows-msvc"
    extras = ("plc", "genicam", "basler", "emulated")

    def python(self, *arguments: Word, cwd: Path = REPOSITORY) -> None:
        self._wine(self._prefix, self.environment / "Scripts/python.exe", *arguments, cwd=cwd)

    def install(self) -> None:
        super().install()
        run(_C_COMPILER, "-shared", "tests/gentl_producer.c", "-o", self.folder / "test.cti")

    def _make_environment(self, folder: Path) -> None:
        self._wine(self._prefix, self._python / "python.exe", "-m", "venv", _on_z(folder))
        (folder / "Lib" / "site-packages" / "sitecustomize.py").write_text(_SITE_CUSTOMIZE)

    def _install_packages(self) -> None:
        downloads = self.folder / "downloads"
        shutil.rmtree(downloads, ignore_errors=True)
        run(
            *("pip", "download", "--quiet", "--no-deps", "--platform=win_amd64"),
            *("--requirement", self.requirements, "--dest", downloads),
        )
        self._pip("--find-links", _on_z(downloads), f"boxwright[{','.join(self.extras)}]")
        # The tests' PLCs. One needs a package that has no wheel, and one a folder of its own.
        install = "uv", "pip", "install", "--quiet", *self._uv_options(), "--target"
        run(*install, self.environment / "Lib" / "site-packages", "cpppo>=5.2.5")
        run(*install, self.environment / "snap7-2", "--no-deps", "python-snap7==2.1.0")

    @cached_property
    def _python(self) -> Path:
        def download(folder: Path) -> None:
            run(
                *("micromamba", "create", "--yes", "--quiet", "--prefix", folder),
                *("--platform=win-64", "--override-channels", "--channel=conda-forge"),
                f"python={PYTHON_VERSION}",
            )
            # Some packages land in lib/, which to Windows is the same folder as Lib/.
            shutil.rmtree(folder / "lib", ignore_errors=True)

        return make_once(self.folder / "python", PYTHON_VERSION, download)

    @cached_property
    def _prefix(self) -> Path:
        """Wine's drive C: and registry."""
        install_debian_packages("wine", "wine64", "iproute2", _COMPILER)

        def fill(prefix: Path) -> None:
            self._wine(prefix, "winecfg", "-v", "win10")
            system = prefix / "drive_c" / "windows" / "system32"
            source = Path(__file__).with_name("process_prng.c")
            run(_C_COMPILER, "-shared", source, "-o", system / "bcryptprimitives.dll")
            # As the Visual C++ Redistributable does.
            for library in _MICROSOFTS:
                shutil.copy(self._python / f"{library}.dll", system)

        return make_once(self.folder / "wine", PYTHON_VERSION, fill)

    def _build_wheel(self, folder: Path) -> Path:
        install_debian_packages(_COMPILER)
        suffix = f".cp{PYTHON_VERSION.replace('.', '')}-win_amd64.pyd"
        return self._cross_compile(folder, "win_amd64", suffix, self._python)

    def _install_wheel(self) -> None:
        self._pip("--no-deps", "--force-reinstall", _on_z(self.wheel))

    def _pip(self, *what: Word) -> None:
        self.python("-m", "pip", "--isolated", "install", "-q", "--no-index", "--no-compile", *what)

    def _wine(self, prefix: Path, *command: Word, cwd: Path = REPOSITORY) -> None:
        variables = os.environ | {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": f"{','.join(_MICROSOFTS)}=n,b;mscoree,mshtml=",
            "LC_ALL": "C.UTF-8",  # Or Wine could not spell file names.
            "PYTHONUNBUFFERED": "1",
            "PYTHONDONTWRITEBYTECODE": "",  # Modules are compiled as they are first used.
            # Tests under Wine can neither make a namespace nor run a compiler.
            "BOXWRIGHT_ONLY_LOOPBACK": "1",
            "BOXWRIGHT_TEST_PRODUCER": _on_z(self.folder / "test.cti"),
        }
        # Wine's server makes the sockets, so it must begin and end inside the namespace.
        script = 'wine "$@"; code=$?; wineserver --kill; wineserver --wait; exit $code'
        # Python cannot start under Wine unless all three streams are pipes.
        with subprocess.Popen(
            without_network(["sh", "-c", script, "sh", *command]),
            env=variables,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as wine:
            assert wine.stdout is not None
            while output := os.read(wine.stdout.fileno(), 4096):
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        if wine.returncode:
            raise subprocess.CalledProcessError(wine.returncode, ["wine", *command])


def _on_z(path: Path) -> str:
    """Return a path as Wine shows it to Windows programs."""
    return f"Z:{path}"
