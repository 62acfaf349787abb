"""Measures how long the event loop keeps a ready task waiting, and how many log lines are lost."""

import asyncio
import time
from collections.abc import Iterator
from typing import NoReturn

from prometheus_client import REGISTRY, Histogram, Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from meshpass._internal.log_output import DROPPED, ROOM
from meshpass._internal.logs import get_logger

log = get_logger("istiod")

_INTERVAL_SECONDS = 0.25
_WORTH_LOGGING_SECONDS = 1

_LAG = Histogram(
    "meshpass_event_loop_lag_seconds",
    "How late a timer ran, four times a second. Every call and push waits as long.",
    buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)


async def measure_lag() -> NoReturn:
    while True:
        due, used = time.monotonic() + _INTERVAL_SECONDS, time.thread_time()
        await asyncio.sleep(_INTERVAL_SECONDS)
        _LAG.observe(lag := max(0, time.monotonic() - due))
        if lag >= _WORTH_LOGGING_SECONDS:
            # Little CPU time points to a throttled container or a busy node.
            cpu = time.thread_time() - used
            log.info("the event loop was %.1f s late, and used %.1f s of CPU meanwhile", lag, cpu)


class _DroppedLines(Collector):
    def collect(self) -> Iterator[Metric]:
        meaning = "Log lines that were dropped because they could not be written."
        family = CounterMetricFamily("meshpass_log_lines_dropped", meaning, labels=["kind"])
        for kind in ROOM:
            family.add_metric([kind], DROPPED[kind])
        yield family


REGISTRY.register(_DroppedLines())
