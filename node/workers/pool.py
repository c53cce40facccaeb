"""One worker for each GPU, or one on the CPU, and what they report about their runtimes."""

import logging
import math
import time
from functools import partial
from threading import Condition, Lock, Thread
from typing import Any

from dicom_io.errors import JawnodeError
from models.runtimes.selection import count_gpus
from node.config.settings import Config
from node.hosts.status import WorkerStatus
from node.index.outcome import Outcome
from node.model_store.loading import Bundles, bundle_folder
from node.monitoring import host_metrics
from node.workers.worker import Job, RuntimeNews, Worker
from pipelines.registry import PIPELINES

log = logging.getLogger(__name__)

_BACKLOG_GAP_SECONDS = 0.5  # a volume that follows another this closely has waited for it
_SPARE_RETRY_SECONDS = 300


def gpus_to_use(config: Config) -> list[int]:
    """With no GPU the one worker still asks for the first, so that the status says why it has none."""
    if config.runtime.use == "openvino":
        return [0]
    return list(dict.fromkeys(config.runtime.gpus or range(max(1, count_gpus()))))


def deadline_seconds(config: Config) -> float:
    if config.series_timeout_seconds is not None:
        return config.series_timeout_seconds
    return 3600 if _has_imported_model(config) else 300


def start_seconds(config: Config) -> float:
    """For loading the models. The first start on a GPU builds the engines."""
    has_gpu = config.runtime.use != "openvino" and (config.runtime.gpus or count_gpus())
    return 1800 if has_gpu or _has_imported_model(config) else 300


def _has_imported_model(config: Config) -> bool:
    """Those are far slower."""
    return any(bundle.manifest.imported for bundle in Bundles(config).values())


class Pool:
    """A volume keeps a worker for seconds, and with an imported model for minutes. No radiograph waits for that.

    They get a spare worker of their own, which costs memory, and so is started only once the others are in demand.
    """

    def __init__(self, config: Config) -> None:
        self._deadline_seconds = deadline_seconds(config)
        self._statuses: dict[int, WorkerStatus] = {}
        self._lock, self._changed = Lock(), Condition()
        seconds, gpus = start_seconds(config), gpus_to_use(config)
        self._workers = [Worker(config, gpu, self._note, start_seconds=seconds) for gpu in gpus]
        self._idle: list[Worker] = []
        self.size = len(self._workers)
        kinds = [kind for kind, pipeline in PIPELINES.items() if pipeline.takes == "radiograph"]
        # `jawnode models use` takes effect at the next start of the node, and not of the spare.
        pinned = config.model_copy(update={"models": {kind: bundle_folder(config, kind) for kind in PIPELINES}})
        self._new_spare = partial(Worker, pinned, gpus[0], self._count_fallbacks, start_seconds=seconds, kinds=kinds)
        self._spare: Worker | None = None  # once it is warm
        self._spare_due_at, self._volume_ended_at, self._is_stopped = 0.0, -math.inf, False

    def wait_until_warm(self) -> None:
        for worker in self._workers:
            worker.wait_until_warm()
            self._give_back(worker)

    def process(self, job: Job) -> Outcome:
        with self._changed:
            is_backlog = time.monotonic() - self._volume_ended_at < _BACKLOG_GAP_SECONDS
            if not self._idle if job.is_radiograph else is_backlog:
                self._want_spare()
            while not (worker := self._idle_worker_for(job)):
                self._changed.wait()
            self._idle.remove(worker)
        started = time.monotonic()
        try:
            return worker.process(job, self._deadline_seconds)
        finally:
            if not job.is_radiograph and time.monotonic() - started > _BACKLOG_GAP_SECONDS:
                self._volume_ended_at = time.monotonic()
            self._give_back(worker)

    def _idle_worker_for(self, job: Job) -> Worker | None:
        if job.is_radiograph and self._spare in self._idle:
            return self._spare
        return next((worker for worker in self._idle if worker is not self._spare), None)

    def _give_back(self, worker: Worker) -> None:
        with self._changed:
            self._idle.append(worker)
            self._changed.notify_all()

    def _want_spare(self) -> None:
        if time.monotonic() >= self._spare_due_at and not self._is_stopped:
            self._spare_due_at = math.inf
            Thread(target=self._start_spare, name="The start of the spare worker", daemon=True).start()

    def _start_spare(self) -> None:
        worker = None
        try:
            with self._changed:
                if self._is_stopped:
                    return
                self._workers.append(worker := self._new_spare())
            worker.wait_until_warm()
        except (JawnodeError, OSError) as error:
            self._spare_due_at = time.monotonic() + _SPARE_RETRY_SECONDS
            if worker and not self._is_stopped:
                self._workers.remove(worker)
                worker.stop()
            if not self._is_stopped:
                log.error("No second worker could be started, so cephalograms wait for volumes. %s", error)
        else:
            log.info("A second worker has started, so that cephalograms need not wait for volumes")
            self._spare = worker
            self._give_back(worker)

    def status(self) -> dict[str, Any]:
        with self._lock:
            return {str(gpu): status.model_dump() for gpu, status in self._statuses.items()}

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
        for worker in list(self._workers):
            worker.stop()

    def _count_fallbacks(self, gpu: int, news: RuntimeNews) -> None:
        for item in news.passed_over:
            host_metrics.RUNTIME_FALLBACKS.labels(item.runtime, item.cause).inc()

    def _note(self, gpu: int, news: RuntimeNews) -> None:
        with self._lock:
            workers = self._statuses
            known = workers[gpu].passed_over if gpu in workers else {}
            latest = known | {item.runtime: f"{item.cause}: {item.reason}" for item in news.passed_over}
            self._count_fallbacks(gpu, news)
            workers[gpu] = WorkerStatus(
                runtime=news.runtime,
                description=news.description,
                passed_over=latest,
                gpu=None if news.runtime in ("", "openvino") else gpu,
                models=news.models,
            )
            for runtime in host_metrics.RUNTIMES:  # a worker counts under each runtime that one of its models is on
                host_metrics.RUNTIME_WORKERS.labels(runtime).set(
                    sum(runtime in item.runtime for item in workers.values())
                )
