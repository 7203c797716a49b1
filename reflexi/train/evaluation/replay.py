"""Runs a trace again with no model: its patches are tested and ranked by today's code, on its own likelihoods."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NoReturn

from reflexi.agent.clock import Clock
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Edit
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Chat, Prompt
from reflexi.agent.models.reading import Likelihood
from reflexi.agent.policy import POLICY
from reflexi.agent.proposers.proposer import Proposer, Site, Steps
from reflexi.agent.proposers.strategies import Strategy
from reflexi.agent.ranking.attempts import Attempt
from reflexi.agent.trace import VERSION
from reflexi.train.data.tasks import Task, checked, rows

NEVER_WEIGHED = -100.0


class Recording(Chat):
    """Stands where the model stood, and is never asked anything."""

    name = "replay"

    def __init__(self, path: Path) -> None:
        self.request, *self.events = (row for _, row in rows(path))
        if self.request["version"] > VERSION:
            raise UserError(f"{path} was written by a newer reflexi: upgrade to use it.")
        request, files = self.request, {e["path"]: e["text"] for e in self.events if e["event"] == "source"}
        own = Task(path.stem, next(iter(files), ""), files, request["project"], request["test"])
        (self.task,) = checked([Task(**request["task"]) if "task" in request else own])

    def limits(self, clock: Clock) -> NoReturn:
        raise NotImplementedError

    def stream(self, prompt: Prompt, heat: Sequence[float], limit: int, rng: Random, clock: Clock) -> NoReturn:
        raise NotImplementedError

    def replies(self, prompt: Prompt, rows: int, rng: Random, clock: Clock) -> NoReturn:
        raise NotImplementedError


class Replay(Proposer):
    """Each turn proposes what helped in one of the recorded turns."""

    needs = Chat

    @staticmethod
    def covers(site: Site) -> Hashable:
        return None

    def _patch(self, fields: dict[str, Any]) -> Patch:
        originals = self.site.report.scope.originals
        edits = tuple((originals[path], Edit(start, stop, tuple(new))) for path, start, stop, new in fields["edits"])
        return Patch(edits, fields["origin"], fields["cost"], fields["credit"])

    @property
    def _events(self) -> list[dict[str, Any]]:
        assert isinstance(self.run.model, Recording)
        return self.run.model.events

    def _groups(self) -> Iterator[list[Patch]]:
        group: list[Patch] = []
        for event in [*self._events, {"event": "turn"}]:
            if event["event"] == "attempt" and event["verdict"] in ("passes", "mends"):
                group.append(self._patch(event["patch"]))
            elif event["event"] == "turn" and group:
                yield group
                group = []

    def worth(self) -> float:
        return self.turns < len(list(self._groups()))

    def further(self, passing: Attempt) -> float:
        return math.inf

    def propose(self) -> Steps:
        weighed = [event for event in self._events if event["event"] == "weighed"]
        known = {str(self._patch(event["patch"]).changes): event["naturalness"] for event in weighed}
        self.run.ranking.likelihood = lambda attempt: known.get(str(attempt.whole.changes), NEVER_WEIGHED)
        read = (event for event in self._events if event["event"] == "read")
        readings = {str(self._patch(event["patch"]).changes): Likelihood(*event["likelihood"]) for event in read}
        self.run.ranking.read = lambda patch: readings.get(str(patch.changes))
        yield from list(self._groups())[self.turns]


STRATEGY = Strategy([Replay], replace(POLICY, least_looks=math.inf))


def recordings(source: str) -> list[Recording]:
    """Those of a trace or a folder of traces. Nothing if `source` is neither."""
    paths = sorted(Path(source).glob("*.jsonl")) if Path(source).is_dir() else [Path(source)] * Path(source).is_file()
    return [Recording(path) for path in paths if next(rows(path), (0, {}))[1].get("event") == "request"]
