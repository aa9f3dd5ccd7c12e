import numpy as np
from PIL import Image
from projects import LINE, write

HOSTILE = "</script><img src=x onerror=alert(1)> $\\frac$ {{7*7}} 划痕"


def test_the_gallery_filters_and_shows_the_grid(cli, browse, tmp_path):
    files = {f"{clip}/images/{name}.png": None for clip in ("a", "<b>&") for name in "pq"}
    files |= {"a/labels/p.txt": LINE, "a/labels/q.txt": "", "<b>&/labels/p.txt": LINE}
    files |= {"<b>&/labels/q.txt": "1 .5 .5 .01 .5", "c.names": f"scratch\n{HOSTILE}"}
    assert cli("report", write(tmp_path / "project", files), "-o", "out").code == 0
    page = browse(tmp_path / "out/index.html")
    figures = page.locator("#pictures figure")
    assert figures.count() == 4
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    page.select_option("#clip", "<b>&")
    assert figures.count() == 2
    page.select_option("#class", "1")
    assert (figures.count(), page.locator(".grid").count()) == (1, 0)
    page.check("#show-grid")
    page.select_option("#stride", "32")
    assert float(page.locator(".cell").get_attribute("x")) == 6 * (32 / 4.16)

    page.click("text=See the pictures")
    assert "thinner" in page.inner_text("#tag")
    figures.click()
    assert page.text_content("#viewer text") == HOSTILE


def test_the_pcb_report_leads_with_the_worst(cli, browse, data, tmp_path):
    ran = cli("report", data / "pcb", "--cfg", data / "cfg/yolov4-tiny.cfg", "-o", "out", "--json")
    assert (ran.code, ran.json["images"], ran.json["boxes"]) == (0, 1000, 3140)
    assert (tmp_path / "out/report.json").read_text() == ran.out
    page = browse(tmp_path / "out/index.html")
    assert "35 boxes are never trained" in page.locator(".finding h3").first.inner_text()
    assert page.locator("#clip option").count() == 12
    page.locator(".close-ups img").first.click()
    assert page.is_visible("#viewer image")


def test_size_stays_bounded_on_noise_with_many_boxes(cli, tmp_path):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(256, size=(800, 800, 3), dtype=np.uint8)).save(tmp_path / "n.bmp")
    label = "".join(
        f"{i} {x:.4f} {y:.4f} .01 .01\n" for i, (x, y) in enumerate(rng.random((600, 2)))
    )
    project = write(tmp_path / "project", {f"c{i}/a.txt": label for i in range(60)})
    for clip in project.iterdir():
        (clip / "a.bmp").hardlink_to(tmp_path / "n.bmp")
    assert cli("report", project, "-o", "out").code == 0
    assert 5e6 < (tmp_path / "out/index.html").stat().st_size < 15e6
