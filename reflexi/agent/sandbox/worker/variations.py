"""Makes a call's arguments slightly different: one number, text, flag or item, perhaps inside an object."""

from __future__ import annotations

from functools import partial
from random import Random
from typing import Any, Callable, Collection, Iterator, Tuple

from .pictures import NAMED, attributes

LARGE = 30_000  # Enough to show that a lazy sequence has been made whole.
DEPTH = 2
PLAIN = (bool, int, float, str, bytes, list, tuple, dict, set, range)
Slot = Tuple[Any, Callable[[Any], object], str]
"""A value, the function that puts another in its place, and its name as the code would write it."""


def _other_items(items: list[Any], rng: Random) -> list[Any]:
    if not items:
        return items
    at, way = rng.randrange(len(items)), rng.randrange(8)
    before, item, after = items[:at], items[at], items[at + 1 :]
    changed = [*before, near(item, rng), *after]
    return [[], [item], before + after, [*items, item], items[::-1], [*after, item, *before], changed, changed][way]


def near(value: Any, rng: Random) -> Any:
    """Of the same type. A value of any but the plain types is left as it is."""
    kind = type(value)
    if kind is bool:
        return not value
    if kind in (int, float):
        step = kind(rng.choice([1, 1, 2, 3, 4, 5, 10]))
        return rng.choice(
            [value + step, value + step, value - step, value - step, value // 2, value * 2, -value, kind()]
        )
    if kind is str:
        letter = rng.choice([value[:1], value[-1:], "a", " ", "1"])
        at = rng.randint(0, len(value))
        others = [value.swapcase(), value[:at] + letter + value[at:], value[:at], value[at:], value + value]
        words = " ".join(_other_items(value.split(" "), rng)) if " " in value else value[:-1]
        return rng.choice([*others, value[:at] + value[at + 1 :], value[::-1], words])
    if kind is range:
        return range(value.start, rng.choice([near(value.stop, rng), value.start + LARGE * value.step]), value.step)
    if kind is dict:
        key = rng.choice([*value] or [None])
        kept = rng.random() < 0.6
        return {k: near(item, rng) if k is key else item for k, item in value.items() if kept or k is not key}
    if kind is bytes:
        return near(value.decode("latin-1"), rng).encode("latin-1", "replace")
    if kind is set:
        return set(_other_items(sorted(value, key=repr), rng))
    return kind(_other_items(list(value), rng)) if kind in PLAIN else value


def _slots(slot: Slot, used: Collection[str], shared: Collection[int], depth: int) -> Iterator[Slot]:
    value, _, name = slot
    if type(value) in PLAIN:
        yield slot
    if depth >= DEPTH or id(value) in shared or issubclass(type(value), NAMED):
        return
    if type(value) is list:
        objects = [(at, item) for at, item in enumerate(value[:3]) if type(item) not in PLAIN]
        inner = [(item, partial(value.__setitem__, at), f"{name}[{at}]") for at, item in objects]
    else:
        found = attributes(value).items()
        inner = [(item, partial(object.__setattr__, value, key), f"{name}.{key}") for key, item in found if key in used]
    for other in inner:
        yield from _slots(other, used, shared, depth + 1)


def vary(
    values: dict[str, Any], used: Collection[str], shared: Collection[int], rng: Random, large: bool
) -> Slot | None:
    """Change one value in place, and return it. Only attributes whose names are `used` are changed.

    The objects in `shared` are not copies, and are left alone. With `large`, a whole number becomes large.
    """
    own: list[Slot] = [(value, partial(values.__setitem__, name), name) for name, value in values.items()]
    slots = [found for slot in own for found in _slots(slot, used, shared, 0) if not large or type(found[0]) is int]
    if not slots:
        return None
    value, put, name = rng.choice(slots)
    put(value := LARGE if large else near(value, rng))
    return value, put, name
