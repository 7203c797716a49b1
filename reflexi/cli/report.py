"""A run's result: a diff or one JSON object on standard output, and the account on standard error."""

import json
import sys
from typing import Any

from rich.console import Console

from reflexi.agent.code.patch import diff
from reflexi.agent.events import Outcome
from reflexi.cli.terminal import coloured_diff, say

VERSION = 1
LISTED = 5
HEADLINES = {
    "fixed": ("Fixed", "bold green"),
    "suggested": ("Suggested, but confirmed by no failing test", "bold yellow"),
    "clean": ("Clean", "bold green"),
    "partial": ("Partly fixed", "bold yellow"),
    "not_fixed": ("Not fixed", "bold red"),
}


def print_json(outcome: Outcome, *, applied: bool = False, error: str | None = None) -> None:
    patches = [diff(patch).decode(errors="surrogateescape") for patch in [outcome.patch, *outcome.alternatives]]
    fields: dict[str, Any] = {
        "version": VERSION,
        "status": outcome.status,
        "patch": patches[0],
        "reflection": outcome.reflection,
        "model": outcome.model,
        "seconds": round(outcome.seconds, 2),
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


def _list(title: str, items: list[str]) -> None:
    if items:
        more = [f"and {len(items) - LISTED} more"] * (len(items) > LISTED)
        say("\n  ".join([title, *items[:LISTED], *more]))


def print_account(outcome: Outcome) -> None:
    headline, style = HEADLINES[outcome.status]
    say(f"{headline} ({outcome.seconds:.1f} s" + f", {outcome.tried} candidates" * bool(outcome.tried) + ")", style)
    for sentence in filter(None, [outcome.edits, outcome.effect]):
        say(sentence)
    if outcome.after:
        say(f"Tests before: {outcome.before}. After: {outcome.after}.")
    if outcome.after:
        _list("Still failing:", outcome.remaining)
    if outcome.status == "not_fixed":
        _list("Most suspect:", outcome.suspects)
    _list("Other failures, left alone:", [f"{name}: {reason}" for name, reason in outcome.others.items()])
    if count := len(outcome.alternatives):
        say(f"{count} other passing {'patch is' if count == 1 else 'patches are'} listed by --json.", "dim")
    for note in outcome.notes:
        say(note)
