"""`python -m scripts.manual.check_picture` draws the recipe of docs/checks.md on two brackets."""

import io
import re
import tempfile
from pathlib import Path

from PIL import Image

import boxwright as bw
from boxwright.inspection.engine import Engine
from boxwright.inspection.parts import Part
from boxwright.records.pictures import encoded_picture
from boxwright.sources.files import given_views
from boxwright.synthetic.network import BRACKET_NETWORK_FILE
from boxwright.synthetic.project import write_brackets

DOCS = Path(__file__).parents[2] / "docs"
_TABLES = re.compile(r"^# (?:Add to )?bracket\.toml\n(.*?)^```", re.DOTALL | re.MULTILINE)
GAP = 16


def main():
    start, *additions = _TABLES.findall((DOCS / "checks.md").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        parts, recipe = Path(folder, "assembled"), Path(folder, "bracket.toml")
        write_brackets(parts, 1, 16, ("no screw", "no nut", "loose screw"))
        recipe.write_text(start)
        bw.teach(parts, recipe, BRACKET_NETWORK_FILE)
        recipe.write_text("\n".join([recipe.read_text(), *additions]))
        engine = Engine.open(bw.Recipe.load(recipe), BRACKET_NETWORK_FILE)
        pictures = []
        for name in ("part_003.png", "part_004.png"):
            outcome = engine.inspect(Part(name, given_views(parts / "images" / name)))
            jpeg = encoded_picture(outcome.images[0], outcome.result)
            pictures.append(Image.open(io.BytesIO(jpeg)))
    good, bad = pictures
    sheet = Image.new("RGB", (good.width + GAP + bad.width, good.height), "white")
    sheet.paste(good, (0, 0))
    sheet.paste(bad, (good.width + GAP, 0))
    sheet.save(DOCS / "checks.jpg", quality=85)


main()
