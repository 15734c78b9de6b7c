"""`nod` as a fork of a process that has done its imports, which are nearly all of a start's cost.

The quick suite starts it some hundreds of times. The main scenario in Socket Mode, the demo, `./run chaos` and the
benchmarks start it afresh.
"""

import multiprocessing
import os
import sys
import threading

from nod_cli.main import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "bot.serve", "workers.serve"])
REAPING = threading.Lock()  # an exit status can be read only once


def become_nod(words, env, cwd, stdout, stderr):
    for descriptor, file in ((1, stdout), (2, stderr)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["nod", *map(str, words)]
    main()


class Fork:
    """As much of `subprocess.Popen` as `Process` uses."""

    def __init__(self, words, *, env, cwd, stdout, stderr, stdin):
        self.process = FORKS.Process(target=become_nod, args=(words, env, cwd, stdout.name, stderr.name))
        with REAPING:
            self.process.start()
        self.pid = self.process.pid

    def poll(self):
        with REAPING:
            return self.process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)
