"""Commands in processes that are forked from a server with the libraries already imported.

Each has its own working directory, environment, output and exit status, and imports dayzero itself.
All share one seed for hashing strings.
"""

import atexit
import multiprocessing
import os
import runpy
import sys
import tempfile
import threading
from functools import cache
from importlib import reload
from pathlib import Path
from unittest import mock

# Elsewhere, system libraries do not survive a fork.
AVAILABLE = sys.platform == "linux"
PROGRAMS = ("dayzero", "kedro", "python")


@cache
def start_server():
    """Start the fork server, and return its `multiprocessing` context."""
    from multiprocessing import forkserver

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preloaded", "forks"])
    # The server does not take this process's search path.
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    with mock.patch.dict(os.environ, PYTHONPATH=path):
        forkserver.ensure_running()
    return context


class ForkedProcess:
    """The subset of `subprocess.Popen` that tests use. `python` takes only `-c` and a script."""

    def __init__(self, arguments, cwd, env, preexec_fn=None):
        self._output_directory = tempfile.TemporaryDirectory()
        self.streams = [Path(self._output_directory.name, name) for name in ("stdout", "stderr")]
        for stream in self.streams:
            stream.touch()
        self.process = start_server().Process(
            target=_run_command, args=(arguments, cwd, env, self.streams, preexec_fn)
        )
        self.process.start()

    @property
    def returncode(self):
        return self.process.exitcode

    @property
    def pid(self):
        return self.process.pid

    def poll(self):
        return self.process.exitcode

    def kill(self):
        self.process.kill()

    def communicate(self):
        self.process.join()
        with self._output_directory:
            return tuple(stream.read_text() for stream in self.streams)


def _run_command(arguments, cwd, env, streams, preexec_fn):
    for descriptor, stream in enumerate(streams, start=1):
        with stream.open("w") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # Reset what the libraries read from the server's environment, and their random seeds.
    reload(sys.modules["huggingface_hub.constants"])
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    if preexec_fn:
        preexec_fn()
    try:
        if arguments[0] == "python":
            _, flag, script, *script_arguments = arguments
            assert flag == "-c"
            sys.argv = [flag, *script_arguments]
            exec(script, {"__name__": "__main__"})
        else:
            sys.argv = [str(Path(sys.executable).with_name(arguments[0])), *arguments[1:]]
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        # As at interpreter exit. `multiprocessing` alone would wait for idle workers.
        threading._shutdown()
        atexit._run_exitfuncs()
