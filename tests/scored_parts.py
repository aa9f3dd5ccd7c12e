"""Small projects in which every part has the score that a test gives it."""

from projects import LINE, write


def scored_parts(folder, bad, good, run="run"):
    """Write a truth and a run. Each list has the scores of one clip; None is no detection."""
    labels, predictions = {}, {}
    for kind, clips in (("bad", bad), ("good", good)):
        for clip, scores in enumerate(clips):
            for number, score in enumerate(scores):
                name = f"clip{clip}/{kind}{number}"
                labels |= {f"{name}.png": None, f"{name}.txt": LINE if kind == "bad" else ""}
                predictions[f"{name}.txt"] = "" if score is None else f"{LINE} {score}"
    return write(folder / "truth", labels), write(folder / run, predictions)
