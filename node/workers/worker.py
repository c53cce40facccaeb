"""Decoding and inference run in a warm child process, which can be killed when it hangs and replaced when it dies."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dicom_io.errors import JawnodeError
from models.errors import ModelError
from models.runtimes.selection import Models, PassedOver
from node.config.settings import Config
from node.index.outcome import Correction, Outcome, Result
from node.model_store.loading import load_models
from node.monitoring import host_metrics
from node.monitoring.logs import start_logging
from node.processing.reconstructions import OtherReconstruction
from node.workers.process import settle_in, start_shielded
from node.workers.warming import importing_pipelines
from pipelines.registry import PIPELINES

if TYPE_CHECKING:
    from node.processing.analysis import Task

log = logging.getLogger(__name__)

_TRIES = 2
_FORCED = "The {} pipeline was chosen by hand, so the kind of image and its resolution were not checked."


def hold_on_forced(kind: str | None) -> str:
    return _FORCED.format(PIPELINES[kind].title) if kind else ""


@dataclass(frozen=True)
class Job:
    files: list[Path]
    folder: Path
    sent: list[Result]
    others: list[OtherReconstruction]
    forced: str | None = None
    corrections: dict[str, Correction] = field(default_factory=dict)
    earlier: list[Result] = field(default_factory=list)
    spent: set[str] = field(default_factory=set)
    names: dict[Path, str] = field(default_factory=dict)  # of the files, for messages
    is_radiograph: bool = False  # as its headers have shown

    def run(self, models: Models, config: Config) -> Outcome:
        from node.processing.series import process_files

        return process_files(self.files, self.task(models, config), self.names)

    def task(self, models: Models, config: Config) -> "Task":
        from node.processing.analysis import Task  # the parent needs none of these heavy imports

        hold = hold_on_forced(self.forced)
        known = {name: getattr(self, name) for name in ("corrections", "sent", "others", "earlier", "spent")}
        requested = config.requested_objects
        return Task(models, self.folder, config, self.forced, hold, requested=requested, keeps=True, **known)


@dataclass(frozen=True)
class RuntimeNews:
    runtime: str
    description: str
    passed_over: list[PassedOver]
    models: dict[str, str]  # their identities, by pipeline


class _ChildError(Exception):
    pass


class Stopping(BaseException):
    """Not an Exception, so DBOS leaves the interrupted workflow to be resumed rather than failing it."""


class Worker:
    def __init__(
        self,
        config: Config,
        gpu: int,
        on_news: Callable[[int, RuntimeNews], None],
        *,
        start_seconds: float,
        kinds: Sequence[str] = (),
    ) -> None:
        """With `kinds` it loads the models of those pipelines alone, and any other only when a job needs it."""
        self._config, self._gpu, self._on_news, self._kinds = config, gpu, on_news, kinds
        self._start_seconds, self._stopping = start_seconds, False
        self._spawn()

    def _spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, childs_end = context.Pipe()
        level = logging.getLogger("node").getEffectiveLevel()
        self._process = context.Process(
            target=_serve_jobs, args=(childs_end, self._config, self._gpu, level, self._kinds), daemon=True
        )
        start_shielded(self._process)
        childs_end.close()
        self._warm = False

    def wait_until_warm(self) -> None:
        try:
            self._warm_up()
        except _ChildError as error:
            raise JawnodeError(f"The worker cannot start: {error}") from error

    def _warm_up(self) -> None:
        if not self._warm:
            self._answer(self._start_seconds, "loading the models")
            self._warm = True

    def process(self, job: Job, deadline_seconds: float) -> Outcome:
        """Raises OSError for a fault of the disk, which says nothing about the series."""
        if not self._process.is_alive():  # it died while idle, which is not this series' fault
            self._replace()
        for _ in range(_TRIES):
            try:
                self._warm_up()
                with suppress(OSError):  # a dead child shows in the answer
                    self._pipe.send(job)
                outcome: Outcome | OSError = self._answer(deadline_seconds)
                if isinstance(outcome, OSError):
                    raise outcome
                return outcome
            except _ChildError as error:
                problem = error
                self._replace()
                log.error("The worker was replaced: %s", error)
        return Outcome(status="failed", reason=f"Processing failed {_TRIES} times: {str(problem).rstrip('.')}.")

    def _answer(self, seconds: float, work: str = "it") -> Any:
        try:
            if not self._pipe.poll(seconds):
                raise _ChildError(f"{work} took longer than {seconds:g} s")
            answer, news = self._pipe.recv()
        except (EOFError, OSError) as error:
            self._process.join(5)
            raise _ChildError(f"the worker process died (exit code {self._process.exitcode})") from error
        if news is None:
            raise _ChildError(answer)
        self._on_news(self._gpu, news)
        return answer

    def _replace(self) -> None:
        if self._stopping:
            raise Stopping
        host_metrics.WORKER_RESTARTS.inc()
        self._kill()
        self._pipe.close()
        self._spawn()

    def _kill(self) -> None:
        self._process.kill()
        self._process.join()

    def stop(self) -> None:
        self._stopping = True
        self._kill()


def _outcome_or_fault(job: Job, models: Models, config: Config) -> Outcome | OSError:
    try:
        return job.run(models, config)
    except OSError as error:
        cause: BaseException | None = error
        while cause and not getattr(cause, "errno", None):  # pydicom raises a writer's error anew, without its number
            cause = cause.__cause__
        if not isinstance(cause, OSError) or isinstance(cause, ConnectionError):
            raise
        return OSError(cause.errno, os.strerror(cause.errno or 0))


def _load(config: Config, gpu: int, kinds: Sequence[str]) -> Models:
    if not kinds:
        return load_models(config, gpu=gpu)
    models = load_models(config, gpu=gpu, lazy=True)
    for kind in kinds:
        models.load(kind)
    return models


def _serve_jobs(pipe: Connection, config: Config, gpu: int, log_level: int, kinds: Sequence[str]) -> None:
    """The child. Each answer is (value, news), or (what went wrong, None)."""
    settle_in()
    start_logging(log_level)
    with suppress(EOFError, ConnectionError):  # the parent is gone
        try:
            with importing_pipelines(kinds or PIPELINES):  # so that the first study does not wait for them
                models, outcome = _load(config, gpu, kinds), None
            identities = {kind: bundle.identity for kind, bundle in models.bundles.items()}
            while True:
                news = RuntimeNews(models.runtime, models.description, models.take_passed_over(), identities)
                pipe.send((outcome, news))
                outcome = _outcome_or_fault(pipe.recv(), models, config)
        except (EOFError, ConnectionError):
            raise
        except (JawnodeError, ModelError) as error:
            pipe.send((str(error), None))
        except Exception as error:  # a GPU's state may be spoilt, so the next series gets a new process
            log.exception("The worker failed")
            pipe.send((f"an internal error ({type(error).__name__}); the log has the details", None))
