"""What the agent asks of a model. Every back end is a Chat, and one that runs in this process is a Scorer too."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import TYPE_CHECKING, NamedTuple, Protocol

from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.policy import Policy
from reflexi.agent.trace import Trace

if TYPE_CHECKING:
    from reflexi.agent.models.engine import Engine

PROSE_END = r"(?s)(?<=\S)\s*(\n\n|</|``)"


class Full(Exception):
    """The texts have outgrown the model's context."""


class Unavailable(UserError):
    """The model cannot be reached. What was found without it still stands."""


class Vocabulary(Protocol):
    """llama.cpp's tokenizer at inference, and the checkpoint's own in training."""

    def tokenize(self, text: str) -> list[int]: ...
    def spell(self, tokens: Sequence[int]) -> bytes: ...
    def chat(self, system: str, user: str) -> list[int]: ...


class Prompt(NamedTuple):
    system: str
    user: str
    begun: str = ""
    """How the reply starts."""

    def tokens(self, vocabulary: Vocabulary) -> list[int]:
        return vocabulary.chat(self.system, self.user) + vocabulary.tokenize(self.begun)


class Reply(NamedTuple):
    row: int
    text: str
    """All of it so far."""
    done: bool = True
    whole: bool = True
    """False where it was cut off."""


class Replies(ABC):
    """Several replies to one prompt, which the caller and the model write by turns."""

    @abstractmethod
    def force(self, text: str | Sequence[str]) -> None:
        """Add the same text to every row, or one to each."""

    @abstractmethod
    def odds(self, word: str, other: str) -> list[float]:
        """For each row, the log-odds that `word` comes next rather than `other`."""

    @abstractmethod
    def growing(
        self, limit: int, stop: str, heat: Sequence[float], known: str = "", banned: bytes = b""
    ) -> Iterator[Reply]:
        """Extend each row, at its temperature, up to the pattern `stop`.

        `known` is a text that the rows may well copy from, and `banned` one to avoid. Both only save time.
        """

    def finishing(
        self, limit: int, stop: str, heat: Sequence[float], known: str = "", banned: bytes = b""
    ) -> Iterator[Reply]:
        return (reply for reply in self.growing(limit, stop, heat, known, banned) if reply.done)

    def say(self, limit: int, heat: Sequence[float], stop: str = PROSE_END) -> list[str]:
        """A few words of prose on each row."""
        return [reply.text.strip() for reply in sorted(self.finishing(limit, stop, heat))]


class Chat(ABC):
    name: str
    remote = False
    """Whether what it is sent leaves this machine."""
    trace = Trace()

    @property
    def state(self) -> str:
        """Why it is not ready, if it is not."""
        return ""

    @property
    def capable(self) -> bool:
        """Whether it can use a whole brief, and write edits of its own."""
        return True

    @property
    def tokens(self) -> int:
        """Read and written so far."""
        return 0

    @property
    def effort(self) -> float:
        """The tokens that the search has waited for."""
        return self.tokens

    def start(self) -> object:
        """Get ready in the background."""
        return None

    def close(self) -> None:
        return

    def count(self, text: str) -> int:
        """Its tokens, or rather more."""
        return math.ceil(len(text) / 3.3)

    def critic(self, clock: Clock) -> AbstractContextManager[Chat]:
        return nullcontext(self)

    @abstractmethod
    def limits(self, clock: Clock) -> tuple[int, float]:
        """Its context in tokens, and how many it reads in a second."""

    @abstractmethod
    def stream(self, prompt: Prompt, heat: Sequence[float], limit: int, rng: Random, clock: Clock) -> Iterator[Reply]:
        """A whole reply at each temperature, as they grow. `clock` cancels them. Raises Full."""

    @abstractmethod
    def replies(self, prompt: Prompt, rows: int, rng: Random, clock: Clock) -> Replies: ...

    def room(self, policy: Policy, clock: Clock) -> int:
        """The longest prompt that fits its context, and that it reads in good time."""
        context, speed = self.limits(clock)
        # In steps of a half, so that a little noise in the speed does not change the prompt.
        timely = 1.5 ** math.floor(
            math.log(max(policy.least_prompt_tokens, speed * clock.limit * policy.reading_share), 1.5)
        )
        return int(min(policy.prompt_tokens, context - min(policy.reply_tokens, context // 3), timely))


class Scorer(Chat):
    """Gives the log-probabilities of any text. Where its engine is `forkable`, it also branches on a shared cache."""

    @abstractmethod
    def engine(self, clock: Clock) -> Engine:
        """The loaded model, which stops working when `clock` says so."""

    @abstractmethod
    def meanwhile(self, work: Callable[[Engine], object]) -> None:
        """Begin `work` on the cores that tests leave idle."""
