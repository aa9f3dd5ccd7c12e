"""Running the demo on two platforms, and comparing what it recorded."""

import json
import sys
from collections import Counter
from pathlib import Path

from scripts.platforms.target import Target
from scripts.platforms.tools import announce, make_once

# The demo's two jobs. Without ONNX Runtime it would simulate the first, and leave the second out.
_JOURNALS = "decisions/verdicts/verdicts.jsonl", "brackets/verdicts/verdicts.jsonl"


def compare_demos(emulated: Target, native: Target) -> None:
    """Exit with an error unless every part has the same verdict on both."""
    for target in (emulated, native):  # Both wheels are built from the same source.
        target.install()
    found, wanted = _verdicts_of_demo(emulated), _verdicts_of_demo(native)
    differing = [part for part in sorted(wanted | found) if wanted.get(part) != found.get(part)]
    for part in differing:
        print(f"{part}: {wanted.get(part)} on {native.name}, {found.get(part)} on {emulated.name}")
    if differing or not wanted:
        sys.exit(f"{len(differing)} of the demo's {len(wanted)} verdicts differ")
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(found.values()).items())
    announce(f"All {len(found)} verdicts are equal on {emulated.name} and {native.name}: {counts}")


def _verdicts_of_demo(target: Target) -> dict[str, str]:
    """Run the demo, unless this very wheel has run it to its end with these packages."""

    def run_demo(folder: Path) -> None:
        folder.mkdir()
        target.python("-m", "boxwright", "demo", cwd=folder)

    packages = target.requirements.read_text()
    folder = make_once(target.folder / "demo", packages + target.wheel_contents, run_demo)
    verdicts = {}
    for journal in _JOURNALS:
        lines = (folder / "boxwright-demo" / journal).read_bytes().splitlines()
        for number, record in enumerate(map(json.loads, lines), 1):
            verdicts[f"{journal}:{number} {record['part']}"] = record["verdict"]
    return verdicts
