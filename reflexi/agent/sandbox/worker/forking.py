"""Forking, which is safe only in a process that has no other threads."""

from __future__ import annotations

import os
import threading
import warnings


def fork() -> int:
    with warnings.catch_warnings():  # The project's filters may make an error of the warning about threads.
        warnings.simplefilter("ignore")
        return os.fork()


def forkable() -> bool:
    """A fork would lose other threads, native ones included, and keep any locks that they held."""
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return False
    tasks = "/proc/self/task"
    if os.path.isdir(tasks) and len(os.listdir(tasks)) > 1:
        # Some libraries, such as OpenBLAS, stop their threads at a fork, and start them again when needed.
        child = fork()
        os.waitpid(child, 0) if child else os._exit(0)
        return len(os.listdir(tasks)) == 1
    return True
