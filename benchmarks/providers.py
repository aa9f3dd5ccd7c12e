"""Each installed provider beside the CPU's, on the boards of pcb/."""

import numpy as np

import boxwright as bw
from benchmarks.resources import DATA
from benchmarks.timing import best_times, duration

HEADING = "| Provider | A board | To cpu's | Verdicts that differ | Scores within |\n|-|-|-|-|-|"

PROVIDERS = ("openvino", "cuda", "tensorrt", "tensorrt,half=true")
THRESHOLD = 0.5
TIMED_BOARDS = 20


def rows():
    if not DATA.is_dir():
        return
    file = DATA / "pcb-model/pcb.onnx"
    boards = [bw.read_image(sample.path) for sample in bw.load_dataset(DATA / "pcb")]
    on_cpu = bw.load_model(file, confidence=0.05)
    expected = best_scores(on_cpu, boards)
    for provider in PROVIDERS:
        try:
            model = bw.load_model(file, confidence=0.05, provider=provider)
        except bw.InputError:  # It is not installed.
            continue
        scores = best_scores(model, boards)
        differing = np.count_nonzero((scores >= THRESHOLD) != (expected >= THRESHOLD))
        times = best_times(
            {
                "theirs": lambda model=model: best_scores(model, boards[:TIMED_BOARDS]),
                "cpu": lambda: best_scores(on_cpu, boards[:TIMED_BOARDS]),
            }
        )
        yield (
            f"| {provider} | {duration(times['theirs'] / TIMED_BOARDS)} "
            f"| {times['theirs'] / times['cpu']:.2f}x | {differing} of {len(boards):,} "
            f"| {np.abs(scores - expected).max():.1g} |"
        )


def best_scores(model, boards):
    return np.array([model(board).confidence.max(initial=0.05) for board in boards])
