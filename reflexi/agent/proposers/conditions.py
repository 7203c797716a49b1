"""Learns whether a condition is at fault by forcing its branch, and then looks for the clause that it lacks."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence

from reflexi.agent.code.functions import Function, definition
from reflexi.agent.code.lines import depth, statement_end, words
from reflexi.agent.code.syntax import tree
from reflexi.agent.proposers.proposer import Steps
from reflexi.agent.proposers.rules import Rules
from reflexi.agent.proposers.slips import BASE_COST

CONDITION = re.compile(r"(\s*(?:if|elif) )(.+):")
FORCED, ATOMS = 12, 40
CLAUSE_COST = 3


def _clauses(function: Function, condition: str, above: Sequence[str]) -> list[str]:
    """Tests of what the condition compares, and then of the nearest values that are set by then."""
    known, own = words(above), ast.walk(module) if (module := tree(condition)) else ()
    found = [
        f"isinstance({ast.unparse(node.left)}, {type(other.value).__name__})"
        for node in own
        if isinstance(node, ast.Compare)
        for other in node.comparators
        if isinstance(other, ast.Constant) and isinstance(other.value, str | int)
    ]
    parts = [node for node in ast.walk(function) if isinstance(node, ast.expr) and node.lineno > function.lineno]
    called = {node.func for node in parts if isinstance(node, ast.Call)}
    bound = {arg.arg for arg in ast.walk(function) if isinstance(arg, ast.arg)}
    bound |= {node.id for node in parts if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in sorted(parts, key=lambda node: abs(node.lineno - function.lineno - len(above))):
        text = ast.unparse(node).replace("'", '"')
        if node in called or not (names := words([text]) & bound) or not names <= known or text in ("self", "cls"):
            continue
        if isinstance(node, ast.Compare):
            found.append(text)
        elif isinstance(node, ast.Name | ast.Attribute):
            found += [text, f"not {text}", f"{text} is None", f"{text} is not None"]
    found += [form.format(name) for name in sorted(bound & known - {"self", "cls"}) for form in ("{}", "not {}")]
    return [clause for clause in dict.fromkeys(found) if clause != condition][:ATOMS]


class Conditions(Rules):
    def worth(self) -> float:
        function = definition(self.focus.source, self.focus.unit)
        return 0 if self.turns or not function else self.policy.conditions_worth

    def _conditions(self) -> Iterator[tuple[int, re.Match[str]]]:
        focus = self.focus
        ran = (
            at
            for at, row in enumerate(focus.rows)
            if any(r.reaches(focus.source.path, range(row, row + 1)) for r in self.site.report.failing)
        )
        for at in sorted(ran, key=lambda at: -self.site.suspicion(focus.rows[at])):
            if (match := CONDITION.fullmatch(focus.lines[at])) and not depth(match[2]):
                yield at, match

    def _with(self, at: int, line: str) -> list[str]:
        return [*self.focus.lines[:at], line, *self.focus.lines[at + 1 :]]

    def _mends(self, at: int, line: str) -> bool:
        """Whatever else it breaks, since it is only an experiment."""
        report, patch = self.site.report, self.focus.patch(self._with(at, line), "edit")
        plan = self.run.attempts.judge.plan(report, [r for r in report.failing if r.id in report.collected.tests][:2])
        return any(result.passed for result in self.run.runner.run(report, patch, plan))

    def _caught(self) -> Iterator[list[str]]:
        """An exception that left a `try` joins those that it catches."""
        lines, rows = self.focus.lines, self.focus.rows
        for failure in (r.failure for r in self.site.report.failing if r.failure and r.kind == "exception"):
            kind, raised = (
                failure.message.partition(":")[0],
                [f.line for f in failure.frames if f.path == self.focus.source.path],
            )
            for at in (at for at, line in enumerate(lines) if line.strip() == "try:" and hasattr(builtins, kind)):
                stop = statement_end(lines, at)
                clause = re.fullmatch(r"(\s*except )\(?([\w., ]+?)\)?( as \w+)?:", "".join(lines[stop : stop + 1]))
                if clause and any(rows[at] < row < rows[stop] for row in raised):
                    yield self._with(stop, f"{clause[1]}({clause[2]}, {kind}){clause[3] or ''}:")

    def propose(self) -> Steps:
        focus, function = self.focus, definition(self.focus.source, self.focus.unit)
        assert function
        yield from (focus.patch(lines, "guard", BASE_COST, self.policy.guard_credit) for lines in self._caught())
        for at, match in list(self._conditions())[:FORCED]:
            head, old = match.groups()
            above = focus.source.lines[focus.unit.start : focus.rows[at]]
            for joint in (
                joint for joint, forced in (("or", True), ("and", False)) if self._mends(at, f"{head}{forced}:")
            ):
                inner = f"({old})" if joint == "and" and " or " in old else old
                for rank, clause in enumerate(_clauses(function, old, above)):
                    sides = [clause, inner] if words([clause]) & words([old]) else [inner, clause]
                    line = f"{head}{f' {joint} '.join(sides)}:"
                    yield focus.patch(self._with(at, line), "condition", BASE_COST + CLAUSE_COST + rank / ATOMS)
