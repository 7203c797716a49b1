"""The one text format that the model reads, writes and is trained on: answers, with a reflection between each two.

In a repair the user's code is the first answer. Tags are forced, so an untrained model is always well-formed.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from reflexi.agent.models.chat import Prompt, Vocabulary

BUG, NO_BUG = "BUG_DETECTED", "OPTIMIZATION_ONLY"
SYSTEM = "Answer, reflect on your answer, then correct it."
SINGLE_SYSTEM = "Answer with code."
WHOLE_SYSTEM = (
    "Plan in <think></think>. Give the code in <answer></answer>, in one code fence. Then check it in "
    f"<reflection></reflection>, starting with STATUS: {BUG} or STATUS: {NO_BUG}, and answer again. "
    f"After {NO_BUG}, give one last answer and stop."
)
FENCE = "```"
CAUSE = "The bug is that"
TASK_TOKENS, EVIDENCE_TOKENS = 360, 260
MOST_ANSWERS = 5

THINK, THOUGHT = "<think>\n", "\n</think>\n"
ANSWERED, STATUS, REFLECTED = "\n</answer>", "\n<reflection>\nSTATUS:", "\n</reflection>\n"
_PROSE = r"(?:(?!</?(?:think|answer|reflection)>).)*"
_ANSWER = re.compile(rf"(?s)\s*<answer>\s*{FENCE}\w*\n((?:(?!{FENCE}).)*){FENCE}\s*</answer>")
_REFLECTION = re.compile(rf"(?s)\s*<reflection>\s*STATUS: ({BUG}|{NO_BUG})\b{_PROSE}</reflection>")
_THOUGHT = re.compile(rf"(?s)\s*<think>{_PROSE}</think>")


def answering(language: str) -> str:
    return f"<answer>\n{FENCE}{language}\n"


def answering_once(task: str, language: str = "python") -> Prompt:
    """Up to where the code begins, for an answer with no reflection."""
    return Prompt(SINGLE_SYSTEM, task, answering(language))


def preamble(vocabulary: Vocabulary) -> list[int]:
    """A prompt that starts as most repairs do, and so can be read before the bug is found."""
    return vocabulary.chat(SYSTEM, "Write")


def clip(vocabulary: Vocabulary, text: str, limit: int) -> str:
    """`text` within `limit` real tokens, with a mark where it was cut."""
    tokens = vocabulary.tokenize(text[: limit * 16])
    if len(tokens) <= limit and len(text) <= limit * 16:
        return text
    return vocabulary.spell(tokens[:limit]).decode(errors="ignore") + " ..."


@dataclass(frozen=True)
class Trajectory:
    """A repair, in tokens."""

    vocabulary: Vocabulary
    language: str
    opening: list[int]
    """Everything before the first answer's code."""
    code: list[int]
    """The first answer's code, with its closing fence."""

    @classmethod
    def begin(cls, vocabulary: Vocabulary, language: str, task: str, code: str) -> Trajectory:
        opening = vocabulary.chat(SYSTEM, clip(vocabulary, task, TASK_TOKENS))
        opening += vocabulary.tokenize(answering(language))
        return cls(vocabulary, language, opening, vocabulary.tokenize(code + FENCE))

    def reflecting(self, evidence: str, lead_in: str = CAUSE) -> list[int]:
        """Up to where the model's own words begin."""
        facts = clip(self.vocabulary, evidence, EVIDENCE_TOKENS)
        text = f"{ANSWERED}{STATUS} {BUG}\n{facts}\n{lead_in}".rstrip()
        return self.opening + self.code + self.vocabulary.tokenize(text)

    def correcting(self, reflected: list[int]) -> list[int]:
        """Up to where the corrected answer's code begins."""
        return reflected + self.vocabulary.tokenize(REFLECTED + answering(self.language))


class Parsed(NamedTuple):
    answers: list[str]
    statuses: list[str]
    """What each reflection says of the answer before it."""


def parse(text: str, *, thinks: bool = True) -> Parsed | None:
    """None unless `text` is a whole trajectory. A repair does not think first, since its first answer is given."""
    thought = _THOUGHT.match(text)
    if (thinks and not thought) or not (answer := _ANSWER.match(text, thought.end() if thought else 0)):
        return None
    parsed = Parsed([answer[1]], [])
    while text[answer.end() :].strip():
        reflection = _REFLECTION.match(text, answer.end())
        if NO_BUG in parsed.statuses or not reflection or not (answer := _ANSWER.match(text, reflection.end())):
            return None
        parsed.statuses.append(reflection[1])
        parsed.answers.append(answer[1])
    return parsed if parsed.statuses else None
