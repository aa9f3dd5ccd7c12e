"""A tracker's update beside the `trackers` package's ByteTrack."""

import numpy as np
from trackers import ByteTrackTracker

import boxwright as bw
from benchmarks.timing import compare

FRAMES = 60


def rows():
    for count in (10, 500):
        frames, owners = _scene(count)
        theirs = [frame.to_supervision() for frame in frames]

        def run(tracker, inputs):
            return [tracker.update(frame) for frame in inputs]

        for tracked in (run(bw.Tracker(), frames), run(ByteTrackTracker(), theirs)):
            pairs = {
                (owners[score], track)
                for found in tracked
                for score, track in zip(found.confidence, found.tracker_id, strict=True)
                if track >= 0
            }
            assert len(pairs) == len({track for _, track in pairs}) == count, (
                "an object changed its id"
            )
        peers = {"ByteTrack": lambda inputs=theirs: run(ByteTrackTracker(), inputs)}
        yield compare(
            f"update, {count} objects",
            lambda inputs=frames: run(bw.Tracker(), inputs),
            peers,
            3,
            calls=FRAMES,
        )


def _scene(count):
    """Parts drifting in rows. After the first frames, a tenth are missed and a tenth doubtful."""
    rng, frames, owners = np.random.default_rng(0), [], {}
    corners = np.column_stack(np.divmod(np.arange(count), 20)) * 70.0
    for frame in range(FRAMES):
        shown = np.flatnonzero(rng.random(count) > 0.1 * (frame > 3))
        xyxy = (
            np.hstack([corners, corners + 50])[shown]
            + np.array([2, 0, 2, 0]) * frame
            + rng.normal(0, 1, (len(shown), 4))
        )
        scores = rng.uniform(0.75, 1, len(shown)) * np.where(
            rng.random(len(shown)) < 0.1 * (frame > 3), 0.4, 1
        )
        owners |= dict(zip(scores, shown, strict=True))
        frames.append(bw.Detections(xyxy, 0 * shown, scores))
    return frames, owners
