"""A run's result: a diff or one JSON object on standard output, and the account on standard error."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console

from reflexi.agent.code.patch import diff
from reflexi.agent.events import Outcome
from reflexi.cli.terminal import coloured_diff, console, say

VERSION = 1
LISTED, SHOWN_FAILURES = 5, 3
HEADLINES = {
    "fixed": ("Fixed", "bold green"),
    "suggested": ("Suggested, but confirmed by no failing test", "bold yellow"),
    "clean": ("Clean", "bold green"),
    "doubtful": ("Doubtful: the tests pass, but this patch may be wrong", "bold yellow"),
    "partial": ("Partly fixed", "bold yellow"),
    "not_fixed": ("Not fixed", "bold red"),
    "unchecked": ("Unchecked", "bold yellow"),
}
WRITING_TITLES = {"suggested": "Written", "partial": "Written, but wrong on an example", "not_fixed": "Not written"}


def print_json(outcome: Outcome, *, applied: bool = False, error: str | None = None) -> None:
    patches = [diff(patch).decode(errors="surrogateescape") for patch in [outcome.patch, *outcome.alternatives]]
    fields: dict[str, Any] = {
        "version": VERSION,
        "status": outcome.status,
        "patch": patches[0],
        "test_patch": diff(outcome.test_patch).decode(errors="surrogateescape") or None,
        "reflection": outcome.reflection,
        "answer": outcome.answer or None,
        "confidence": None if outcome.confidence is None else round(outcome.confidence, 3),
        "doubts": [*outcome.doubts, *[outcome.contrast] * bool(outcome.doubts and outcome.contrast)],
        "also_changes": None if outcome.doubts else outcome.contrast or None,
        "regression_test": outcome.regression_test or None,
        "model": outcome.model,
        "seconds": round(outcome.seconds, 2),
        "test_command": outcome.command,
        "tests_before": outcome.before and outcome.before._asdict(),
        "tests_after": outcome.after and outcome.after._asdict(),
        "applied": applied,
        "alternatives": patches[1:],
        "remaining": outcome.remaining,
        "other_failures": outcome.others,
        "suspects": outcome.suspects,
        "notes": outcome.notes,
        "origin": outcome.origin or None,
        "candidates": outcome.tried,
        "tokens": outcome.tokens,
        "error": error,
    }
    print(json.dumps(fields), flush=True)


def print_diff(outcome: Outcome) -> None:
    """A pipe gets the exact bytes. A terminal gets them coloured, with control characters spelled out."""
    if not outcome.patch:
        return
    if sys.stdout.isatty():
        Console(soft_wrap=True).print("\n", coloured_diff(diff(outcome.patch)), sep="")
    else:
        sys.stdout.buffer.write(diff(outcome.patch))
        sys.stdout.flush()


def _listed(title: str, items: list[str]) -> Iterator[str]:
    if items:
        more = [f"and {len(items) - LISTED} more"] * (len(items) > LISTED)
        yield "\n  ".join([title, *items[:LISTED], *more])


def print_failures(failures: Mapping[str, str]) -> None:
    for name, text in list(failures.items())[:SHOWN_FAILURES]:
        say(f"✗ {name or 'importing the tests'}", "red")
        say("  " + text.replace("\n", "\n  "))
    if len(failures) > SHOWN_FAILURES:
        say(f"  and {len(failures) - SHOWN_FAILURES} more")


def headline(outcome: Outcome, *, written: bool = False) -> tuple[str, str]:
    """The text and its style."""
    title, style = ("Answer", "bold green") if outcome.answer else HEADLINES[outcome.status]
    title = WRITING_TITLES[outcome.status] if written else title
    effort = [f"{outcome.seconds:.1f} s"] * bool(outcome.seconds) + [f"{outcome.tried} candidates"] * (
        outcome.tried > 1
    )
    return title + f" ({', '.join(effort)})" * bool(effort), style


def doubts(outcome: Outcome) -> list[str]:
    return [*outcome.doubts, *[f"Is this right? {outcome.contrast}"] * bool(outcome.doubts and outcome.contrast)]


def how_to_take(outcome: Outcome) -> str:
    ways = ["reflexi apply takes this patch."] * bool(outcome.patch)
    return " ".join(
        ways + [f"reflexi apply --tests takes the edits to tests{' too' * bool(ways)}."] * bool(outcome.test_patch)
    )


def account(outcome: Outcome) -> Iterator[str]:
    """All but the doubts, which are shown first."""
    yield from filter(None, [outcome.answer, outcome.edits, outcome.effect])
    if outcome.contrast and not outcome.doubts:
        yield f"It changes more than the tests check: {outcome.contrast}"
    if outcome.regression_test and not outcome.test_patch:
        lead = "If that is right, this test keeps it so" if outcome.patch else "This test reproduces it"
        yield f"{lead}:\n\n{outcome.regression_test}"
    if outcome.after and sum(outcome.after):
        yield f"Tests before: {outcome.before}. After: {outcome.after}."
        yield from _listed("Still failing:", outcome.remaining)
    if outcome.status in ("not_fixed", "unchecked"):
        yield from _listed("Most suspect:", outcome.suspects)
    yield from _listed("Other failures, left alone:", [f"{name}: {reason}" for name, reason in outcome.others.items()])
    yield from outcome.notes


def print_account(outcome: Outcome, *, written: bool = False) -> None:
    say(*headline(outcome, written=written))
    for doubt in doubts(outcome):
        say(doubt, "yellow")
    for paragraph in account(outcome):
        say(paragraph)
    if outcome.test_patch:
        console.print(coloured_diff(diff(outcome.test_patch)), end="")
