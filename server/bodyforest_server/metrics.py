"""The server's Prometheus metrics. Streams are labelled by their place or camera, so the labels are bounded."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.25, 1.0)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        stages = Histogram(
            "bodyforest_stage_seconds",
            "Time a frame spent in each stage.",
            ["stream", "stage"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        frames = Counter("bodyforest_frames", "Frames inferred.", ["stream"], registry=registry)
        people = Counter("bodyforest_people", "People reported, summed over frames.", ["stream"], registry=registry)
        # Finding a series by its labels takes longer than adding to it.
        self._stage, self._frames, self._people = cache(stages.labels), cache(frames.labels), cache(people.labels)
        self.skipped = Counter(
            "bodyforest_skipped_frames",
            "A watched camera's frames that went uninferred.",
            ["stream"],
            registry=registry,
        )
        self.open = Gauge("bodyforest_open", "Open streams and subscribers.", ["kind"], registry=registry)
        self.errors = Counter("bodyforest_errors", "Calls refused or failed.", ["code"], registry=registry)
        self.source_up = Gauge("bodyforest_source_up", "1 while a source gives frames.", ["source"], registry=registry)

    def count_frame(self, stream: str, people: int, **stage_seconds: float) -> None:
        self._frames(stream).inc()
        self._people(stream).inc(people)
        for stage, seconds in stage_seconds.items():
            self._stage(stream, stage).observe(seconds)
