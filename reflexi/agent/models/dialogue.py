"""Steers the replies of a model that cannot be made to continue a text, by asking for each part in turn."""

import re
from collections.abc import Iterator, Sequence
from random import Random

from reflexi.agent.clock import Clock
from reflexi.agent.code.replies import fences, without_docstring, without_thinking
from reflexi.agent.models.chat import Chat, Prompt, Replies, Reply

OPEN_FENCE = re.compile(r"(?s)```\w*\n((?:(?!```).)*)\Z")
SURE = 5.0  # The log-odds of a word that was said outright.


class Dialogue(Replies):
    def __init__(self, model: Chat, prompt: Prompt, rows: int, rng: Random, clock: Clock) -> None:
        self._model, self._prompt, self._rng, self._clock = model, prompt, rng, clock
        self._rows = [prompt.begun] * rows

    def force(self, text: str | Sequence[str]) -> None:
        texts = [text] * len(self._rows) if isinstance(text, str) else text
        self._rows = [row + own for row, own in zip(self._rows, texts, strict=True)]

    def _ask(self, said: str, request: str, limit: int, heat: float) -> Reply:
        so_far = f"\n\nYour reply so far:\n{said}" * bool(said.strip())
        prompt = Prompt(self._prompt.system, f"{self._prompt.user}{so_far}\n\n{request}")
        *_, reply = self._model.stream(prompt, [heat], limit, self._rng, self._clock)
        return reply._replace(text=without_thinking(reply.text))

    def odds(self, word: str, other: str) -> list[float]:
        request = f"Go on with one word,{word} or{other}."
        texts = [self._ask(row, request, 12, 0).text for row in self._rows]
        return [SURE if re.search(rf"(?i)\b{word.strip()}\b", text) else -SURE for text in texts]

    def _code(self, row: int, fence: re.Match[str], limit: int, heat: float, banned: bytes) -> Reply:
        """The rest of the code, after the part that is given."""
        given, said = fence[1], self._rows[row][: fence.start()].removesuffix("<answer>\n")
        request = "Now give the code alone, in one code fence" + f", starting with:\n{given}" * bool(given)
        reply = self._ask(said, request, 3 * limit, heat)
        code = max(fences(reply.text) or [reply.text], key=len).rstrip() + "\n"
        code = without_docstring(code) if banned else code
        if given:  # It may have been laid out in another way.
            start = re.search(
                re.escape(given.strip().partition("(")[0]) + r"\(" + r"(?s:.*?):[ \t]*$" * given.endswith(":"),
                code,
                re.M,
            )
            code = code[start.end() :] if start else ""
        return reply._replace(text=code)

    def growing(
        self, limit: int, stop: str, heat: Sequence[float], known: str = "", banned: bytes = b""
    ) -> Iterator[Reply]:
        for row, own in enumerate(heat):
            if fence := OPEN_FENCE.search(self._rows[row]):
                reply = self._code(row, fence, limit, own, banned)
            else:
                reply = self._ask(
                    self._rows[row], f"Write only what comes next, in at most {limit} words.", 2 * limit, own
                )
            text = reply.text[: match.start()] if (match := re.search(stop, reply.text)) else reply.text
            self._rows[row] += text
            yield Reply(row, text, True, reply.whole)
