"""What `tracker_id` means. It is apart from the tracker, which is slow to import."""

from boxwright.detections.container import Detections

# The id of a doubtful detection that fits no track.
NO_TRACK = -1


def rows_by_track(detections: Detections) -> dict[int, int]:
    """Return the row of each track in one frame.

    >>> rows_by_track(Detections([[0, 0, 5, 5], [9, 9, 20, 20]], tracker_id=[NO_TRACK, 4]))
    {4: 1}
    """
    ids = [] if detections.tracker_id is None else detections.tracker_id.tolist()
    return {track: row for row, track in enumerate(ids) if track not in (None, NO_TRACK)}
