"""The one text format that the model sees: an answer, a reflection on it, and a corrected answer.

The user's code is the first answer. Tags are forced, so an untrained model is always well-formed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reflexi.agent.model.engine import Engine

SYSTEM = "Answer, reflect on your answer, then correct it."
FENCE = "```"
CAUSE = "The bug is that"
TASK_TOKENS, EVIDENCE_TOKENS = 360, 260


def clip(engine: Engine, text: str, limit: int) -> str:
    """`text` within `limit` real tokens, with a mark where it was cut."""
    tokens = engine.tokenize(text[: limit * 16])
    if len(tokens) <= limit and len(text) <= limit * 16:
        return text
    return engine.spell(tokens[:limit]).decode(errors="ignore") + " ..."


@dataclass(frozen=True)
class Trajectory:
    engine: Engine
    language: str
    opening: list[int]
    """Everything before the first answer's code."""
    code: list[int]
    """The first answer's code, with its closing fence."""

    @classmethod
    def begin(cls, engine: Engine, language: str, task: str, code: str) -> Trajectory:
        opening = engine.chat(SYSTEM, clip(engine, task, TASK_TOKENS))
        opening += engine.tokenize(f"<answer>\n{FENCE}{language}\n")
        return cls(engine, language, opening, engine.tokenize(code + FENCE))

    def reflecting(self, evidence: str, lead_in: str = CAUSE) -> list[int]:
        """Up to where the model's own words begin."""
        facts = clip(self.engine, evidence, EVIDENCE_TOKENS)
        text = f"\n</answer>\n<reflection>\nSTATUS: BUG_DETECTED\n{facts}\n{lead_in}".rstrip()
        return self.opening + self.code + self.engine.tokenize(text)

    def correcting(self, reflected: list[int]) -> list[int]:
        """Up to where the corrected answer's code begins."""
        return reflected + self.engine.tokenize(f"\n</reflection>\n<answer>\n{FENCE}{self.language}\n")
