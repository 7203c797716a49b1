"""Fork search: force the unchanged code as the answer, and branch wherever the model would write something else."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from reflexi.agent.code.focus import Focus, Version
from reflexi.agent.code.lines import depth, indent, indent_steps, openers, split_comment, words
from reflexi.agent.code.source import Edit
from reflexi.agent.proposers.splice import Joined, join

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Choices, Engine, Forced

WIDTH = 16
BRANCH_TOKENS = 46
RUNNER_UP_DEPTH, RUNNER_UP_LOGPROB = 14, -4.0


class Fork(NamedTuple):
    cost: float
    at: int
    """How many of the code's tokens come before it."""
    tokens: tuple[int, ...]


def blend(first: Choices, second: Choices) -> dict[int, float]:
    """The mean of two opinions. The first answer's is free of the urge to copy; the second's has seen the failure."""
    one, two = dict(first), dict(second)
    return {t: (one.get(t, first[-1][1] - 1) + two.get(t, second[-1][1] - 1)) / 2 for t in one.keys() | two.keys()}


class ForkSearch:
    def __init__(self, engine: Engine, focus: Focus, code: Sequence[int], suspicion: Callable[[int], float]) -> None:
        self._engine, self._focus, self._code = engine, focus, code
        self._suspicion = suspicion
        self._step = next(iter(indent_steps(focus.lines) or indent_steps(focus.source.lines[:500])), "    ")
        pieces = [engine.piece(token) for token in code]
        self._text = b"".join(pieces)
        self._offsets = [0, *accumulate(map(len, pieces))]
        self._queue: list[Fork] = []
        self._opened: set[tuple[int, tuple[int, ...]]] = set()
        self._trunk = 0

    def _row(self, at: int) -> int:
        """The shown line that a fork at `at` changes. A token such as a line end with an indent belongs to the next."""
        return min(self._text.count(b"\n", 0, self._offsets[at + 1]), len(self._focus.rows) - 1)

    def _allowed(self, token: int) -> bool:
        piece = self._engine.piece(token)
        marks = (self._focus.source.language.comment.encode(), b"``", b'"""', b"\n\n", b"/*")
        return not self._engine.ends(token) and not any(mark in piece for mark in marks)

    def attach(self, trunk: int) -> None:
        """The code starts `trunk` tokens into the cache."""
        self._trunk = trunk

    def plant(self, trunk: int, first: Sequence[Forced], second: Sequence[Forced]) -> None:
        """Queue the forks off a newly read corrected answer, which starts `trunk` tokens into the cache."""
        self._trunk, focus = trunk, self._focus
        for at, original in enumerate(self._code):
            index = self._row(at)
            line_so_far = self._text[: self._offsets[at]].rpartition(b"\n")[2].decode(errors="replace")
            in_comment = split_comment(line_so_far, focus.source.language.comment)[1].strip()
            if focus.rows[index] not in focus.window or (in_comment and b"\n" not in self._engine.piece(original)):
                continue
            ends_line = b"\n" in self._engine.piece(original)
            suspicion = max(self._suspicion(row) for row in focus.rows[max(0, index - ends_line) : index + 1])
            # A new signature is rarely the fix, and costs a fresh import to test.
            suspicion *= 0.1 if focus.rows[index] < focus.unit.body else 1
            for token, logprob in blend(first[at].choices, second[at].choices).items():
                if token != original and self._allowed(token):
                    heapq.heappush(self._queue, Fork(-logprob - math.log(suspicion), at, (token,)))

    def most_doubted(self, first: Sequence[Forced]) -> Edit:
        """The line where the first reading and the tests together find most to doubt."""
        rows, doubts = self._focus.rows, list[tuple[bool, float, int]]()
        for at, (original, (choices, logprob)) in enumerate(zip(self._code, first, strict=True)):
            row = rows[self._row(at)]
            rival = max((p for token, p in choices if token != original and self._allowed(token)), default=-math.inf)
            line = self._focus.source.lines[row]
            is_code = row >= self._focus.unit.body and split_comment(line, self._focus.source.language.comment)[0]
            doubts.append(
                (row in self._focus.window and bool(is_code), rival - logprob + math.log(self._suspicion(row)), row)
            )
        row = max(doubts)[2]
        return Edit(row, row + 1, ())

    def begin(self, index: int, text: str, cost: float) -> None:
        """Queue a fork that starts a line with `text`, where the shown line `index` stands."""
        newline = len("\n".join(self._focus.lines[:index]).encode())
        at = bisect_right(self._offsets, newline) - 1
        kept = self._text[self._offsets[at] : newline].decode(errors="replace")
        heapq.heappush(self._queue, Fork(cost, at, tuple(self._engine.tokenize(f"{kept}\n{text}"))))

    def bind(self, name: str) -> None:
        """Assign to an undefined name, above its first use and above each block around that."""
        lines, rows = self._focus.lines, self._focus.rows
        use = next((index for index, line in enumerate(lines) if name in words([line])), 0)
        for index in {*range(max(1, use - 2), use + 1), *openers(lines, use, 0)} - {0}:
            for level in {indent(lines[index]), indent(lines[index - 1])}:
                if rows[index] >= self._focus.unit.body and len(level) >= len(indent(lines[index])):
                    self.begin(index, f"{level}{name} =", 0.3 * (index != use))

    def set_attribute(self, name: str) -> None:
        """Assign to a missing attribute, below each of the last few that a constructor sets."""
        lines = self._focus.lines
        for index in [n for n, line in enumerate(lines) if line.lstrip().startswith("self.") and not depth(line)][-4:]:
            self.begin(index + 1, f"{indent(lines[index])}self.{name} =", 0.5)

    def start_afresh(self) -> None:
        """Forget every fork, so that a new reflection can steer those that were already opened."""
        self._queue, self._opened = [], set()

    def favour(self, row: int) -> None:
        """Look near a line of the file that has just given a passing patch."""
        rows = self._focus.rows
        near = [abs(rows[self._row(at)] - row) <= 1 for at in range(len(self._code))]
        self._queue = sorted(fork._replace(cost=fork.cost - 2 * near[fork.at]) for fork in self._queue)

    @property
    def cheapest(self) -> float:
        return self._queue[0].cost if self._queue else math.inf

    @staticmethod
    def _guesses(cost: float, joined: Joined) -> list[Version]:
        return [(cost + extra, tuple(lines)) for extra, lines in joined.splices]

    def advance(self) -> list[Version]:
        """Decode one more token on each of the best branches."""
        from reflexi.agent.models.engine import Branch

        batch: list[Fork] = []
        while self._queue and len(batch) < WIDTH:
            fork = heapq.heappop(self._queue)
            if fork[1:] not in self._opened:
                self._opened.add(fork[1:])
                batch.append(fork)
        guesses = []
        rows = self._engine.step([Branch(self._trunk + fork.at, fork.tokens) for fork in batch])
        for (cost, at, tokens), choices in zip(batch, rows, strict=True):
            text = (self._text[: self._offsets[at]] + self._engine.spell(tokens)).decode(errors="replace")
            if len(tokens) == 1 and "\n" in text[len(text) - len(self._engine.piece(tokens[0])) :]:
                guesses += self._guesses(cost, join(self._focus.lines, text.rstrip(), "\n", self._step))
            for rank, (token, logprob) in enumerate(choices[:4]):
                if rank and (logprob < RUNNER_UP_LOGPROB or len(tokens) > RUNNER_UP_DEPTH):
                    break
                piece = self._engine.piece(token).decode(errors="replace")
                # Some vocabularies have tokens such as ")\n". A comment, or the answer's end, also ends a line.
                ending = piece.partition("\n")[0] if "\n" in piece else None if self._allowed(token) else ""
                joined = join(self._focus.lines, text + (ending or ""), piece if ending is None else "\n", self._step)
                further = cost + (0.7 + choices[0][1] - logprob if rank else 0) - 0.3 * choices[0][1]
                guesses += self._guesses(further, joined)
                if joined.going_on is not None and self._allowed(token) and len(tokens) < BRANCH_TOKENS:
                    heapq.heappush(self._queue, Fork(further + joined.going_on, at, (*tokens, token)))
        return guesses
