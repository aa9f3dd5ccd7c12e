"""`python -m benchmarks [TOPIC ...]` prints one Markdown table per topic."""

import importlib
import platform
import sys
import warnings

from benchmarks.timing import HEADING

TOPICS = (
    "nms",
    "oriented",
    "fusion",
    "core",
    "masks",
    "maps",
    "datasets",
    "running",
    "plant",
    "needed_tiles",
    "providers",
    "decisions",
    "assurance",
    "claims",
    "comparing",
    "label_mistakes",
    "tracking",
    "inspection",
    "checks",
    "image_limits",
    "guards",
    "fixture",
    "codes",
    "calibration",
    "screws",
    "plc",
    "plc_blocks",
    "drivers",
    "shadow",
    "records",
)
# These take many minutes, so they run only when they are named.
LONG_TOPICS = (
    "drafts",
    "downloads",
    "line_speed",
    "line_rate",
    "evidence",
    "station_soak",
    "million_parts",
)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wanted = sys.argv[1:] or TOPICS
    if unknown := set(wanted) - {*TOPICS, *LONG_TOPICS}:
        sys.exit(
            f"Unknown topic {', '.join(unknown)}. There are: {', '.join(TOPICS + LONG_TOPICS)}"
        )
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    for topic in wanted:
        module = importlib.import_module(f"benchmarks.{topic}")
        print(f"\n### {topic}\n\n{getattr(module, 'HEADING', HEADING)}")
        for row in module.rows():
            print(row, flush=True)
