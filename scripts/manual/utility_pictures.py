"""`python -m scripts.manual.utility_pictures` draws the four utilities on synthetic plates."""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import boxwright as bw
from boxwright.analysis.report import build_report
from boxwright.render.dataset_pictures import grid_picture
from boxwright.render.report_page import report_charts
from boxwright.synthetic.network import NETWORK_FILE
from boxwright.synthetic.project import CFG_NAME, write_project

DOCS = Path(__file__).parents[2] / "docs"
HEIGHT = 380
GAP = 16


def save(name, *pictures):
    """Put pictures side by side, at one height and in few colours."""
    images = [Image.fromarray(each) if isinstance(each, np.ndarray) else each for each in pictures]
    images = [each.resize((each.width * HEIGHT // each.height, HEIGHT)) for each in images]
    sheet = Image.new("RGB", (sum(each.width + GAP for each in images) - GAP, HEIGHT), "white")
    left = 0
    for image in images:
        sheet.paste(image, (left, 0))
        left += image.width + GAP
    sheet.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(DOCS / name, optimize=True)


def with_long_scratch(pixels):
    """A scratch far longer than any that the demo's network has learnt."""
    image = Image.fromarray(pixels)
    along = np.linspace(0, 1, 60)
    x, y = 170 + 620 * along, 190 + 230 * along + 45 * np.sin(5 * along)
    ImageDraw.Draw(image).line(list(zip(x, y, strict=True)), (95, 95, 95), 2)
    return np.asarray(image)


def main():
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "plates")
        write_project(project)
        dataset = bw.load_dataset(project)
        report = build_report(dataset, cfg=project / CFG_NAME)
        charts = {
            name: Image.open(io.BytesIO(png))
            for section in report_charts(report).values()
            for name, png in section.items()
        }
        sample = dataset[report.grid.hardest_image(dataset)]
        pixels, labels = sample.read_image(), sample.detections
        good = next(each for each in dataset if not len(each.detections)).read_image()
    save("boxes.png", bw.draw_detections(pixels, labels), charts["sizes"])
    save("grid.png", grid_picture(pixels, labels, report.grid.view, 8), charts["lost-by-size"])
    save("anchors.png", charts["anchors"], charts["iou-by-k"])
    scratched = with_long_scratch(good)
    pieces = bw.load_model(NETWORK_FILE)(scratched)
    combined = pieces.with_combined(gap=20)
    save("combiner.png", *(bw.draw_detections(scratched, found) for found in (pieces, combined)))


main()
