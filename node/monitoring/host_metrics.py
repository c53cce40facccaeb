"""What this process alone knows. Labels come from fixed sets and from the config, never from DICOM."""

from collections.abc import Iterable
from itertools import product
from typing import get_args

from prometheus_client import Counter, Gauge, Info

from dicom_io.release import VERSION
from models.runtimes.selection import Cause, RuntimeName
from node.config.settings import Config

RUNTIMES = get_args(RuntimeName)
_FAILURES = ("unreached", "unavailable", "unsupported", "rejected")

_BUILD = Info("jawnode_build", "The release that this host runs")
_INSTANCES = Counter("jawnode_instances_received", "Instances that were answered with Success", ["peer"])
_BYTES = Counter("jawnode_received_bytes", "Their size", ["peer"])
_DELIVERED = Counter("jawnode_objects_delivered", "Objects that a destination stored", ["peer"])
_UNDELIVERED = Counter("jawnode_delivery_failures", "Attempts to send an object that failed", ["peer", "cause"])
RUNTIME_WORKERS = Gauge("jawnode_runtime_workers", "Workers on each runtime", ["runtime"])
RUNTIME_FALLBACKS = Counter("jawnode_runtime_fallbacks", "Times that a runtime was passed over", ["runtime", "cause"])
WORKER_RESTARTS = Counter("jawnode_worker_restarts", "Workers that were replaced after a crash or a timeout")
STUDIES_OVERDUE = Gauge(
    "jawnode_studies_kept_past_retention", "Studies kept past their time for a held, unsent or flagged result"
)


def start_at_zero(config: Config) -> None:
    """Prometheus sees no increase in a series whose first sample is 1."""
    _BUILD.info({"version": VERSION})
    for peer in config.peers:
        if peer.accept_from:
            _INSTANCES.labels(peer.ae_title)
            _BYTES.labels(peer.ae_title)
    for title, failure in product(config.destinations, _FAILURES):
        _DELIVERED.labels(title)
        _UNDELIVERED.labels(title, failure)
    for runtime, cause in product(RUNTIMES, get_args(Cause)):
        RUNTIME_WORKERS.labels(runtime)
        RUNTIME_FALLBACKS.labels(runtime, cause)


def count_instance(sender: str, size: int) -> None:
    _INSTANCES.labels(sender).inc()
    _BYTES.labels(sender).inc(size)


def count_deliveries(destination: str, fates: Iterable[str]) -> None:
    for fate in fates:
        (_DELIVERED.labels(destination) if fate == "stored" else _UNDELIVERED.labels(destination, fate)).inc()
