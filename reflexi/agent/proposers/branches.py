"""Writes a new branch that an instruction spells out. A small model completes code better than it rewrites it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from reflexi.agent.code.lines import depth, indent, words
from reflexi.agent.code.source import Source
from reflexi.agent.models.chat import Full, Prompt
from reflexi.agent.models.trajectory import FENCE, SINGLE_SYSTEM, answering
from reflexi.agent.proposers.instruction import Instruction
from reflexi.agent.proposers.proposer import Steps

CONDITIONAL = re.compile(r"(?i)\b(if|when|unless|otherwise|case|for an?)\b")
FIELD = re.compile(r"\s+(?:self\.)?(\w+)(?:: .*| = .*)")
PLACES, TOKENS, FIELDS, FILES = 3, 80, 8, 50


def _fields(source: Source, wanted: set[str]) -> Iterator[str]:
    """Attributes that the instruction may mean, each with its class."""
    owner = ""
    for line in source.lines:
        owner = match[1] if (match := re.match(r"class (\w+)", line)) else owner * (not line or line[0].isspace())
        if owner and (field := FIELD.fullmatch(line)) and ("self." in line or ": " in line) and field[1] in wanted:
            yield f"{owner}.{field[1]}"


class Branches(Instruction):
    def worth(self) -> float:
        python = self.focus.source.language.name == "python" and self.focus.whole
        return 0 if self.turns or not (python and CONDITIONAL.search(self.run.wish or "")) else self.policy.forks_worth

    def _places(self) -> list[int]:
        """Before the body's first statement, before its last, and at the start of a loop's."""
        lines, body = self.focus.lines, sum(row < self.focus.unit.body for row in self.focus.rows)
        starts = [at for at in range(body, len(lines)) if not depth("\n".join(lines[:at]))]
        own = [
            at
            for at in starts
            if indent(lines[at]) == indent(lines[body]) and not re.match(r"\s*(el|ex|fin)", lines[at])
        ]
        looped = [at + 1 for at in own if re.match(r"\s*(async )?for .*:$", lines[at])]
        return list(dict.fromkeys([*own[:1], *own[-1:], *looped]))[:PLACES]

    def _prompt(self, wish: str) -> Prompt:
        report, wanted = self.site.report, {word.removesuffix("s") for word in words([wish.lower()])} | words([wish])
        sources = filter(None, map(report.source, report.scope.sources[:FILES]))
        fields = list(dict.fromkeys(field for source in sources for field in _fields(source, wanted)))[:FIELDS]
        known = f"\n\nThese attributes exist: {', '.join(fields)}" * bool(fields)
        task = f"Change this function.\n{FENCE}python\n{self.focus.text}{FENCE}{known}\n\n{wish}"
        return Prompt(SINGLE_SYSTEM, task, answering("python"))

    def propose(self) -> Steps:
        run, lines, wish = self.run, self.focus.lines, " ".join((self.run.wish or "").split())
        run.ranking.likelihood, places = self.fit, self._places()
        pool = run.model.replies(self._prompt(wish), len(places), run.rng, run.runner.clock)
        pool.force(["\n".join([*lines[:at], f"{indent(lines[at])}if"]) for at in places])
        with suppress(Full):
            for reply in pool.growing(TOKENS, r"\n\S|\n\n\S", [0] * len(places), banned=b"#"):
                at, level = places[reply.row], indent(lines[places[reply.row]])
                if not reply.done:
                    yield None
                    continue
                first, *rest = (line for line in f"{level}if{reply.text}".split("\n") if line.strip())
                ends = [n for n, line in enumerate(rest) if len(indent(line)) <= len(level)] + [len(rest)] * reply.whole
                for end in ends[:3]:
                    yield self.focus.patch([*lines[:at], first, *rest[:end], *lines[at:]], "rewrite")
                yield self.focus.patch([*lines[:at], first, *rest], "rewrite") if reply.whole else None
