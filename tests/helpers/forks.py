"""Real processes that start in milliseconds: each is forked from one server, which has done the slow imports.

The tests of the demo, the sandbox and a site's first day start theirs afresh, as a user's are.
"""

import atexit
import multiprocessing
import os
import sys
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext, ForkServerProcess

_get_context = multiprocessing.get_context


class Fork(ForkServerProcess):
    """It inherits what a spawned process would, and has the names that `subprocess` uses."""

    def start(self, stdout=1, stderr=2):
        """They are file descriptors."""
        multiprocessing.set_forkserver_preload(["tests.helpers.preloaded"])
        forkserver.ensure_running()
        self.server = forkserver._forkserver._forkserver_address, forkserver._forkserver._forkserver_pid
        self._environment, self._umask = dict(os.environ), os.umask(0o077)
        os.umask(self._umask)
        with Connection(os.dup(stdout)) as out, Connection(os.dup(stderr)) as err:  # these can be sent to a child
            self._streams = {1: out, 2: err}
            super().start()

    def run(self):
        for number, stream in self._streams.items():
            with stream:
                os.dup2(stream.fileno(), number)
        os.environ.clear()
        os.environ.update(self._environment)
        os.umask(self._umask)
        server = forkserver._forkserver  # its own children come from the same one
        server._forkserver_address, server._forkserver_pid = self.server
        server.ensure_running = forkserver.ensure_running = lambda: None
        fork_in_place_of_spawning()
        try:
            super().run()
        finally:
            atexit._run_exitfuncs()

    def poll(self):
        return self.exitcode

    def wait(self, seconds=None):
        self.join(seconds)
        return self.exitcode


class _Forks(ForkServerContext):
    Process = Fork


def fork_in_place_of_spawning():
    multiprocessing.get_context = lambda method=None: _Forks() if method == "spawn" else _get_context(method)


def run_command(arguments, folder=None):
    """`jawnode`, in this process."""
    from node.cli import main  # only now, since its consoles look at the streams

    os.chdir(folder or ".")
    sys.argv = ["jawnode", *map(str, arguments)]
    main()
