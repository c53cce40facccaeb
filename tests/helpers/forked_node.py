"""`jawnode serve` and its workers as real processes, which start in a fraction of a second."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from node.workers import worker
from tests.helpers.forks import Fork, run_command
from tests.helpers.node_process import Node


def _work(pids, prepare, *arguments):
    with pids.open("a") as file:
        print(os.getpid(), file=file)
    prepare()
    worker._serve_jobs(*arguments)


def _serve(pids, prepare, *arguments):
    worker._serve_jobs = partial(_work, pids, prepare)
    run_command(arguments)


class ForkedNode(Node):
    is_fresh = False

    @staticmethod
    def prepare_worker():
        """Called in each worker, before its work."""

    def spawn(self):
        (pids := self.log.with_suffix(".pids")).write_text("")
        command = ["serve", "--config", self.config, "--role", self.role]
        with self.log.open("a") as log:
            self._log_start = log.tell()
            self.process = Fork(target=_serve, args=(pids, self.prepare_worker, *command))
            self.process.start(stderr=log.fileno())

    def worker_pids(self):
        """Those that still live, oldest first."""
        if not isinstance(self.process, Fork):
            return super().worker_pids()
        found = []
        for pid in self.log.with_suffix(".pids").read_text().split():
            with suppress(OSError):
                if f"PPid:\t{self.process.server[1]}\n" in Path(f"/proc/{pid}/status").read_text():
                    found.append(int(pid))
        return found


class QuickNode(ForkedNode):
    """Its worker loads each model when it first needs it: for runs with hundreds of kills."""

    @staticmethod
    def prepare_worker():
        worker.load_models = partial(worker.load_models, lazy=True)
