"""The station's figures for Prometheus. No label holds a part's name or a lot, which never end."""

from collections.abc import Callable, Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from boxwright.inspection.result import VERDICTS, PartResult
from boxwright.records.tally import labels_of
from boxwright.station.status import Status

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics(Collector):
    """A station's figures, in a registry of their own so that two stations stay apart."""

    def __init__(self, read_status: Callable[[], Status], count_streams: Callable[[], int]) -> None:
        self._read_status = read_status
        self._count_streams = count_streams
        self._registry = registry = CollectorRegistry()
        self._parts = Counter(
            "boxwright_parts", "Parts since the start.", ["verdict", "job"], registry=registry
        )
        self._rules = Counter(
            "boxwright_broken_rules", "Parts that broke a rule.", ["rule", "job"], registry=registry
        )
        self._errors = Counter(
            "boxwright_errors", "Parts that could not be judged.", ["cause"], registry=registry
        )
        self._seconds = Histogram(
            "boxwright_inspection_seconds", "Judging a part.", buckets=_SECONDS, registry=registry
        )
        # A counter that first appears at 1 shows no increase, so the first ERROR would go unseen.
        for job in read_status().jobs:
            for verdict in VERDICTS:
                self._parts.labels(verdict, job.number)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, result: PartResult) -> None:
        """Count one part, unless it is a challenge part."""
        if result.challenge is not None:
            return
        job = result.tags.get("job") or 0
        self._parts.labels(result.verdict, job).inc()
        for label in labels_of(result) if result.verdict == "FAIL" else ():
            self._rules.labels(label, job).inc()
        if result.cause is not None:
            self._errors.labels(result.cause).inc()
        if "total" in result.timings_ms:
            self._seconds.observe(result.timings_ms["total"] / 1000)

    def as_text(self) -> bytes:
        """Return all the figures in Prometheus's text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges, from the status as it is now."""
        status = self._read_status()
        yield GaugeMetricFamily("boxwright_ready", "1 while parts are taken.", status.ready)
        yield GaugeMetricFamily("boxwright_parts_waiting", "Parts in hand.", status.waiting)
        yield GaugeMetricFamily("boxwright_event_streams", "Open screens.", self._count_streams())
        if status.last_result is not None:
            time = status.last_result.time.timestamp()
            yield GaugeMetricFamily("boxwright_last_part_timestamp_seconds", "Its time.", time)
        jobs = {} if status.job is None else {status.job.name: status.job.number}
        yield _gauges("boxwright_job", "The number of the job in use.", "name", jobs)
        alarms = {alarm.code: 1 for alarm in status.alarms}
        yield _gauges("boxwright_alarm", "1 for each alarm that stands.", "code", alarms)
        cameras = {camera.name: int(camera.connected) for camera in status.cameras}
        yield _gauges("boxwright_camera_connected", "1 while it answers.", "camera", cameras)


def _gauges(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
