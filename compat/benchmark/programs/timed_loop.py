"""timed_loop.py FILE ARGUMENT...: the klamm command, with each step of its event loop timed.

FILE holds one double: the CPU seconds of the longest step since somebody last zeroed it. A step
is all that the loop does between two looks at its sockets.
"""

import mmap
import sys
import time
from functools import partial

import trio
from klamm.broker.cli import main


class Timer(trio.abc.Instrument):
    def __init__(self, path):
        with open(path, "r+b") as file:
            self._longest = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")

    def after_io_wait(self, timeout):
        self._start = time.thread_time()

    def before_io_wait(self, timeout):
        step = time.thread_time() - getattr(self, "_start", time.thread_time())
        if step > self._longest[0]:
            self._longest[0] = step


trio.run = partial(trio.run, instruments=[Timer(sys.argv[1])])
main(sys.argv[2:], prog_name="klamm")
