"""Puts facts into words: the task and the failure for the model, and the account of a patch for the user."""

import re
from collections.abc import Iterator, Sequence

from reflexi.agent.code.examples import prose
from reflexi.agent.code.focus import Focus
from reflexi.agent.code.lines import WORD, indent, words
from reflexi.agent.code.names import defined_names, imports_of
from reflexi.agent.code.patch import Patch
from reflexi.agent.code.source import Source
from reflexi.agent.events import Checked
from reflexi.agent.project.project import TEST_FILE
from reflexi.agent.testing.report import OLD, UNNAMED, UNRELATED, TestReport
from reflexi.agent.testing.results import Call, Frame, Result

DOC_CHARACTERS = 900
TELLING = re.compile(r"(?i)error|expect|assert|panic|fail|\b(left|right|got|want|actual)\b|!==?|^\s*[-+] ")
NOISE = re.compile(
    r"^\s*(at |node:|throw |note: |\^|Node\.js|generatedMessage|code:|operator:|failures:$)|node:internal"
)


def _short(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def _statement(report: TestReport, frame: Frame) -> str:
    return _short(" ".join(line.strip() for line in report.statement(frame.path, frame.line)), 320)


def _values(frame: Frame, statement: str) -> str:
    names = [name for name in dict.fromkeys(WORD.findall(statement)) if frame.values.get(name, "<")[0] != "<"]
    return ", ".join(f"{name} = {frame.values[name]}" for name in names[:5])


def _setup(report: TestReport, frame: Frame, statement: str) -> list[str]:
    """The lines of a test that made the names in its failing statement."""
    source = report.source(frame.path)
    if not source or not (unit := source.unit_at(frame.line)) or not unit.names:
        return []
    wanted, found = words([statement]) & frame.values.keys() - {"self"}, list[str]()
    for line in reversed(source.lines[max(unit.body, frame.line - 30) : frame.line]):
        skipped = "assert" in line or line.lstrip().startswith(("#", "for "))
        if len(found) < 5 and not skipped and wanted & words([line]) and line.count("(") == line.count(")"):
            found.append(_short(line.strip(), 120))
    return found[::-1]


def last_call(result: Result) -> Call | None:
    """The call that a failed assertion was about."""
    return next((call for call in result.calls[-1:] if result.progress - call.progress in (0, 1) and call.result), None)


def failure_text(report: TestReport, result: Result, *, for_model: bool = True, values: bool = True) -> str:
    """What failed, with expected and actual values. The model also gets the test's set-up and the locals' `values`."""
    failure = result.failure
    if not failure:
        return ""
    checks = [frame for frame in failure.frames if TEST_FILE.search(frame.path)]
    inner = failure.frames[-1] if failure.frames and failure.frames[-1] not in checks else None
    statement = failure.statement or (_statement(report, checks[-1]) if checks else "")
    lines = _setup(report, checks[-1], statement) if checks and for_model else []
    given = _values(checks[-1], statement) if checks and for_model and values else ""
    subject = f"`{statement}`" + f" with {given}" * bool(given) if statement else "The code"
    if failure.kind == "assertion":
        call, actual = last_call(result), failure.actual
        if failure.operator in ("in", "not in") or (actual and statement.startswith(f"assert {actual} ")):
            actual = failure.expected
        if call and failure.operator != "==":
            detail = f"`{_short(str(call))}` returns {call.result}"
        elif actual:
            spelled = failure.expected.replace(" ", "") in statement.replace(" ", "").replace('"', "'")
            detail = f"got {actual}" + f" instead of {failure.expected}" * (not spelled and actual != failure.expected)
        else:
            detail = _short(failure.message.removeprefix("AssertionError: ").partition("\n")[0])
        lines.append(f"{subject} fails: {detail}")
    elif failure.kind == "command":
        output = [line.strip() for line in failure.message.splitlines() if line.strip() and not NOISE.search(line)]
        telling = list(dict.fromkeys(filter(TELLING.search, output)))[:6] or output[-4:]
        lines += [f"{subject} fails:" if statement else "The check fails:", *(_short(line, 160) for line in telling)]
    else:
        hang = "never finishes" if for_model or failure.endless else f"did not finish in {result.seconds:.0f} s"
        event = {"timeout": hang, "crash": "crashes the interpreter"}.get(failure.kind)
        lines.append(f"{subject} {event or 'raises ' + _short(failure.message)}")
    if inner:
        place = _statement(report, inner)
        state = _values(inner, place) if for_model and values else ""
        lines.append(f"at `{place}`" + f" with {state}" * bool(state))
    lines += [f"`{name}` was never awaited, at {path}:{line + 1}" for path, line, name in failure.unawaited[:2]]
    return "\n".join(lines)


def failures_at(report: TestReport, focus: Focus, values: bool = True) -> list[str]:
    """For the model, what fails at a place. The shortest comes first."""
    near = [r for r in report.failing if r.reaches(focus.source.path, range(focus.unit.start, focus.unit.stop))]
    return sorted(
        dict.fromkeys(failure_text(report, result, values=values) for result in (near or report.failing)[:12]), key=len
    )


def checked(report: TestReport) -> Checked:
    failing = {result.id: failure_text(report, result, for_model=False) for result in report.failing}
    others = {name: failure_text(report, report.results[name], for_model=False) for name in report.others}
    excused = {name: reason for name, reason in report.others.items() if reason not in (UNRELATED, UNNAMED, OLD)}
    excused |= dict.fromkeys(report.unfinished, "it did not finish in the time allowed")
    return Checked(report.counts, failing, others, excused, "; ".join([*report.also_passed, report.command]))


def _heading(source: Source) -> str:
    """The docstring or comment at the top of a file, unless it is a licence."""
    text, marker = "\n".join(source.lines[:40]), re.escape(source.language.comment)
    docstring = re.match(rf"(?s)(?:\s*{marker}[^\n]*)*\s*r?(\"{{3}}|'{{3}})(.*?)\1", text)
    comments = re.match(rf"(?:\s*{marker}[^\n]*)*", text)
    heading = (
        docstring[2]
        if docstring
        else re.sub(rf"(?m)^\s*{marker}(!.*|.*coding[:=].*|\W*)", "", comments[0] if comments else "")
    )
    return "" if re.search(r"(?i)copyright|licen[sc]e", heading) else heading.strip()


def task_text(focus: Focus, wish: str | None, characters: int = DOC_CHARACTERS, *, tested: bool = False) -> str:
    """What the code is meant to do, and the definitions that it leans on.

    For `tested` code, a docstring's examples take long to read and do not help to place the bug.
    """
    source, unit = focus.source, focus.unit
    language = source.language.name.capitalize()
    purpose = _short(re.sub(r"\n\s*\n\s*", "\n", prose(unit.doc) if tested else unit.doc), characters)
    text = f"Write {language} code for this specification:\n{purpose}"
    if not purpose:
        subject = f"the function {unit.title}" if unit.names else "the code"
        text = f"Write {subject} in {source.path}.\n{_short(_heading(source), DOC_CHARACTERS // 2)}".strip()
    used = words(focus.lines)
    known = imports_of(source, used)
    for name, span in defined_names(source).items():
        if name in used and span.start not in focus.rows and not unit.start <= span.start < unit.stop:
            head = next((line for line in source.lines[span.start : span.stop] if name in line), "")
            known.append(_short(head.removeprefix(indent(head)).rstrip(" :{"), 100))
    context = "\n\nIt can use:\n" + "\n".join(known[:8]) if known else ""
    return (f"{wish}\n\n" if wish else "") + text + context


def edit_text(was: Sequence[str], now: Sequence[str]) -> str:
    def quote(lines: Sequence[str]) -> str:
        return f"`{_short(' '.join(line.strip() for line in lines), 90)}`" if len(lines) <= 2 else f"{len(lines)} lines"

    if not was or not now:
        return f"added {quote(now)}" if now else f"removed {quote(was)}"
    if quote(was) == quote(now):
        return f"{'rewrote' if len(was) > 2 else 're-indented'} {quote(was)}"
    return f"{quote(was)} became {quote(now)}"


def describe_edits(patch: Patch) -> Iterator[str]:
    for source, unit, edits in patch.places:
        for edit in edits:
            what = edit_text(source.lines[edit.start : edit.stop], edit.lines)
            yield f"In {unit.title} ({source.path}:{edit.start + 1}), {what}."


def describe_effect(report: TestReport, before: Result, calls_after: Sequence[Call]) -> str:
    """One failing input's result before and after."""
    call = last_call(before) if before.kind == "assertion" else None
    now = call and next((c for c in calls_after if c[:3] == call[:3] and c.result not in (None, call.result)), None)
    if call and now:
        return f"`{_short(str(call))}` returned {call.result}, and now returns {now.result}."
    failure = " ".join(failure_text(report, before, for_model=False).split("\n")[:3])
    return f"Before, {failure[:1].lower()}{failure[1:]}. That check now passes."
