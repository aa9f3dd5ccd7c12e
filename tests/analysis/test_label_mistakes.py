import pytest
from projects import write

import boxwright as bw
from benchmarks.label_mistakes import planted, share_by_image

BOX = "0.3 0.3 0.2 0.2"
MISTAKES = {
    "missing": ("", f"0 {BOX} 0.95"),
    "spurious": (f"0 {BOX}", ""),
    "wrong_class": (f"1 {BOX}", f"0 {BOX} 0.95"),
    "badly_placed": ("0 0.4 0.3 0.2 0.2", f"0 {BOX} 0.95"),
}


def project_with(folder, odd_ones):
    """Sixty images on which the model agrees with the labels, and the odd ones."""
    images = {f"fine{n}": (f"{n % 2} {BOX}", f"{n % 2} {BOX} {0.8 + n / 400}") for n in range(60)}
    images |= odd_ones
    write(folder / "truth", {f"a/{name}.png": None for name in images})
    return [
        write(folder / side, {f"a/{name}.txt": texts[n] for name, texts in images.items()})
        for n, side in enumerate(("truth", "run"))
    ]


def test_each_kind_is_named_once(tmp_path):
    mistakes = bw.evaluate(*project_with(tmp_path, MISTAKES)).label_mistakes
    assert sorted((m.kind, m.image) for m in mistakes) == sorted(
        (k, f"a/{k}.png") for k in MISTAKES
    )


def test_an_entry_says_where_the_label_is(tmp_path):
    files = project_with(tmp_path, {"odd": MISTAKES["wrong_class"]})
    [entry] = bw.evaluate(*files).as_json()["label_mistakes"]
    assert (entry["label_file"], entry["line"], entry["score"]) == ("a/odd.txt", 1, 0.95)


def test_false_alarms_that_are_usual_are_not_listed(tmp_path):
    alarms = {f"alarm{n}": ("", f"0 {BOX} {0.8 + n / 200}") for n in range(31)}
    assert bw.evaluate(*project_with(tmp_path, alarms)).label_mistakes == []


def test_labels_on_images_without_predictions_are_not_suspect(tmp_path):
    truth, run = project_with(tmp_path, {"odd": MISTAKES["spurious"]})
    dataset = bw.load_dataset(truth)
    found = bw.load_predictions(run, dataset)
    assert bw.evaluate(dataset, found[found.batch.counts > 0]).label_mistakes == []


def test_the_page_shows_them_with_their_files(cli, browse, tmp_path):
    ran = cli("evaluate", *project_with(tmp_path, MISTAKES), "-o", "out")
    assert "4 label(s) are worth checking" in ran.out
    page = browse(tmp_path / "out/index.html")
    assert page.locator("#label_mistakes img").count() == 4
    assert "a/badly_placed.png" in page.inner_text("#label_mistakes")


@pytest.mark.parametrize("seed", [0, 1])
def test_most_of_the_top_of_the_list_was_planted(data, tmp_path, seed):
    truth, found, places = planted(tmp_path, ("removed", "moved", "renamed"), seed, data)
    mistakes = bw.evaluate(truth, found).label_mistakes
    assert share_by_image([mistake.image for mistake in mistakes], places) > 0.58
