"""Jobs for worker processes, which must be able to import them."""

import logging
import os
import signal
import time

from dayzero import InputError


def square(n):
    logging.getLogger("dayzero.tests").warning("squaring %d", n)
    if n < 0:
        raise InputError("A negative part.")
    time.sleep(0.05)
    return n * n, os.getpid()


def kill_current_process(n):
    os.kill(os.getpid(), signal.SIGKILL)
