"""Ranks the lines and functions that may hold the bug."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from reflexi.agent.code.lines import words
from reflexi.agent.code.names import defined_names
from reflexi.agent.code.source import Source
from reflexi.agent.code.syntax import Unit
from reflexi.agent.errors import UserError
from reflexi.agent.project import git
from reflexi.agent.project.project import Project
from reflexi.agent.testing.report import TestReport
from reflexi.agent.testing.results import Result
from reflexi.agent.testing.steering import steering

RECENT_COMMITS = 5
FILES = 12
Scores = defaultdict[str, defaultdict[int, float]]


@dataclass(frozen=True)
class Suspect:
    source: Source
    unit: Unit
    lines: dict[int, float]
    score: float

    @property
    def top_lines(self) -> list[int]:
        return sorted(self.lines, key=lambda line: (-self.lines[line], line))


def _add_coverage(report: TestReport, scores: Scores) -> None:
    """Ochiai's formula. The assertions that a failing test got past count as half a passing test."""
    failed: Counter[tuple[str, int]] = Counter()
    passed: defaultdict[tuple[str, int], float] = defaultdict(float)
    for result in report.failing:
        for path, lines in result.lines.items():
            for line in lines:
                failed[path, line] += 10 if line in result.last.get(path, ()) else 4
                passed[path, line] += 0.5 * (line in result.earlier.get(path, ()))
    for result in report.results.values():
        for path, lines in result.lines.items() if result.passed else ():
            for line in lines:
                if (path, line) in failed:
                    passed[path, line] += 1
    total = sum(bool(result.lines) for result in report.failing)
    for (path, line), tenths in failed.items():
        scores[path][line] = tenths / 10 / math.sqrt(total * (tenths / 10 + passed[path, line]))


def _add_frames(report: TestReport, scores: Scores) -> None:
    scale = max((score for lines in scores.values() for score in lines.values()), default=1)
    for path, line, _ in report.unawaited:
        scores[path][line] += scale
    for result in report.failing:
        frames = [frame for frame in result.frames if report.scope.editable(frame.path)]
        for frame in frames:
            weight = 1 if result.static else 0.1 if frame != frames[-1] else 0.15 if result.kind == "timeout" else 0.4
            scores[frame.path][frame.line] += scale * weight / (1 if result.static else len(report.failing))


def _named(report: TestReport, result: Result) -> set[str]:
    """The words by which a failed check refers to the code."""
    lines = [line for frame in result.frames for line in report.statement(frame.path, frame.line)]
    test = result.id.split("[")[0].replace("test_", " ").replace("Test", " ")
    return words([*lines, test, result.failure.message if result.failure else ""])


def _add_unwatched(report: TestReport, scores: Scores) -> None:
    """With no coverage, every line is a little suspect, and more so in functions that the failure names or calls."""
    named_data = set(report.scope.data_files)
    for result in (result for result in report.failing if result.unwatched or named_data & set(result.read)):
        named, scope = _named(report, result), report.scope
        framed = [frame.path for frame in result.frames if scope.editable(frame.path)]
        sources = list(filter(None, map(report.source, dict.fromkeys([*framed, *scope.sources[:200]]))))
        units = [(source, unit) for source in sources for unit in source.units if not unit.is_test]
        called = words(line for s, u in units if named & set(u.names[-1:]) for line in s.lines[u.start : u.stop])
        for source, unit in units:
            name = set(unit.names[-1:])
            weight = 0.5 if name & named else 0.3 if name & called else 0.1 if name or len(source.units) == 1 else 0.04
            for line in range(unit.start, unit.stop):
                scores[source.path][line] += weight


def _add_definitions(report: TestReport, scores: Scores) -> None:
    """Constants, defaults and decorators did their work at import, so they inherit from the lines that use them."""
    top = max((score for lines in scores.values() for score in lines.values()), default=1)
    used: defaultdict[str, float] = defaultdict(float)
    for result in report.failing:
        for frame in result.frames:
            used.update(dict.fromkeys(words(report.statement(frame.path, frame.line)), top))
    for _ in range(2):
        for path, lines in scores.items():
            if source := report.source(path):
                for line, score in lines.items():
                    unit = source.unit_at(line)
                    signature = source.lines[unit.start : unit.body] if unit else ()
                    for word in words([*source.lines[line : line + 1], *signature]) - set(unit.names if unit else ()):
                        used[word] = max(used[word], score)
        likely = sorted(filter(report.scope.editable, report.imported), key=lambda path: path not in scores)
        for source in filter(None, map(report.source, likely[: 4 * FILES])):
            for name, span in defined_names(source).items():
                unit = source.unit_at(span.start)
                if unit and used.get(name):
                    for line in report.imported[source.path].intersection(span):
                        if share := 0.6 if line >= unit.body else 0.3 * source.lines[line].lstrip().startswith("@"):
                            scores[source.path][line] = max(scores[source.path][line], share * used[name])


def _add_constructors(report: TestReport, scores: Scores) -> None:
    """A missing attribute shows where it is read, but was left out where the object is made."""
    top = max((score for lines in scores.values() for score in lines.values()), default=1)
    wanted = {(name, "__init__") for name, _ in report.unset}
    for source in filter(None, map(report.source, scores if wanted else ())):
        lines = scores[source.path]
        for unit in (unit for unit in source.units if unit.names[-2:] in wanted):
            lines.update({n: max(lines[n], 0.8 * top) for n in lines.keys() & range(unit.body, unit.stop)})


def _add_misspelt(report: TestReport, scores: Scores) -> None:
    """A definition under the wrong name never runs, so no other sign points to it."""
    for source, name, _ in report.misnamed:
        scores[source.path].update(dict.fromkeys(defined_names(source)[name], 1.0))


def _add_findings(report: TestReport, scores: Scores) -> None:
    """A checker names the line, though the cause may be elsewhere in its function."""
    for finding in report.findings:
        if (source := report.source(finding.path)) and (unit := source.unit_at(finding.line)):
            lines = scores[source.path]
            lines.update({row: max(lines[row], 0.15) for row in range(unit.start, unit.stop)} | {finding.line: 1})


def recent_revisions(project: Project) -> list[str]:
    """HEAD, and the commit a few before it."""
    commits = (git.line(project.root, "rev-list", "--first-parent", f"-{RECENT_COMMITS + 1}", "HEAD") or "").split()
    return list(dict.fromkeys(commits[:1] + commits[-1:])) if project.tracked else []


def earlier_versions(project: Project, path: str) -> Iterator[Source]:
    for data in dict.fromkeys(git.content(project.root, revision, path) for revision in recent_revisions(project)):
        with suppress(UserError):
            yield from [Source.decode(path, data)] if data else []


def _add_history(report: TestReport, scores: Scores, paths: list[str]) -> None:
    project = report.scope.project
    for revision, factor in zip(recent_revisions(project), (2.0, 1.25), strict=False):
        for path in paths:
            changed = (
                git.changed_lines(project.root, path, revision, project.staged) if path not in report.changed else set()
            )
            for line in changed & scores[path].keys():
                scores[path][line] *= factor


def locate(report: TestReport) -> list[Suspect]:
    scores: Scores = defaultdict(lambda: defaultdict(float))
    signs = _add_coverage, _add_unwatched, _add_frames, _add_definitions, _add_constructors, _add_misspelt
    for add in [_add_findings] if report.findings else signs:
        add(report, scores)
    paths = [path for path in scores if scores[path] and report.scope.editable(path)]
    paths = sorted(paths, key=lambda path: -max(scores[path].values()))[:FILES]
    _add_history(report, scores, paths)
    named = set().union(*(_named(report, result) for result in report.failing[:20]))
    suspects = []
    for source in filter(None, map(report.source, paths)):
        for unit in source.units:
            lines = {
                line: scores[source.path][line] for line in scores[source.path].keys() & range(unit.start, unit.stop)
            }
            lines = {line: score for line, score in lines.items() if source.lines[line].strip()}
            if lines and not unit.is_test:
                best = max(lines.values())
                lines = dict.fromkeys(range(unit.start, unit.body), 0.3 * best) | lines  # Defaults and decorators.
                # Among equals, the function with more suspect lines has more room for a bug.
                size = 1 + 0.03 * math.log(sum(score > 0.9 * best for score in lines.values()))
                score = best * size * (1.15 if named & set(unit.names[-1:]) else 1)
                suspects.append(Suspect(source, unit, lines, score))
    return steered(report, suspects)


def steered(report: TestReport, suspects: Sequence[Suspect]) -> list[Suspect]:
    """In order, and as the user's words have it."""
    told = steering(report.scope.hint)
    allowed = [replace(s, score=s.score * told.weight(s.unit)) for s in suspects if not told.spares(s.source, s.unit)]
    return sorted([s for s in allowed if told.chooses(s.source, s.unit)] or allowed, key=lambda s: -s.score)
