"""JSON lines between the worker and the agent, on descriptors that tests do not touch."""

from __future__ import annotations

import os
import select
from json import dumps, loads  # By name, since tests may patch the module.
from typing import Any, Dict

Message = Dict[str, Any]


class Channel:
    def __init__(self) -> None:
        self._requests = open(os.dup(0), "rb")  # noqa: SIM115  It lives as long as the process.
        self.replies = open(os.dup(1), "wb")  # noqa: SIM115
        silence(0, 1, 2)

    def fileno(self) -> int:
        return self._requests.fileno()

    def waiting(self) -> bool:
        """Whether the agent has spoken. During a run, that can only be to stop it."""
        return os.name == "posix" and bool(select.select([self.fileno()], [], [], 0)[0])

    def disconnect(self) -> None:
        """In a fork that runs unread code and has nothing to say itself."""
        silence(self._requests.fileno(), self.replies.fileno())

    def receive(self) -> Message:
        line = self._requests.readline()
        if not line:
            os._exit(0)
        message: Message = loads(line)
        return message

    def send(self, **message: Any) -> None:
        self.replies.write(dumps(message).encode() + b"\n")
        self.replies.flush()


def silence(*descriptors: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor)
    os.close(null)
