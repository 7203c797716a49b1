"""Very easy writing tasks, made from patterns, for smoke runs and for models too small to solve a benchmark's."""

from collections.abc import Iterator, Sequence

from reflexi.agent.code.examples import Case
from reflexi.train.data.exercises import Exercise

NUMBERS, LISTS = [0, 3, 4, 9, 14, 5], [[3, 9, 4, 12, 7, 2, 6, 5], [8, 1, 5, 10, 2, 7, 7], [6, 15, 2, 4, 3, 9, 1]]
WORDS = ["reflection", "Correction", "a small patch"]
# The name, the parameter, its inputs, what is returned in words, and in code.
PATTERNS: list[tuple[str, str, Sequence[object], str, str]] = [
    *(
        (name, "n", NUMBERS, words, code)
        for name, words, code in [
            ("shifted", "n plus {k}", "n + {k}"),
            ("lowered", "{k} minus n", "{k} - n"),
            ("scaled", "one more than {k} times n", "{k} * n + 1"),
            ("is_multiple", "whether n is a multiple of {k}", "n % {k} == 0"),
            ("capped", "n, but at most {k}", "min(n, {k})"),
            ("distance", "the distance from n to {k}", "abs(n - {k})"),
        ]
    ),
    *(
        (name, "xs", LISTS, words, code)
        for name, words, code in [
            ("large", "the items of xs that are greater than {k}", "[x for x in xs if x > {k}]"),
            ("count_small", "how many items of xs are less than {k}", "len([x for x in xs if x < {k}])"),
            ("head_sum", "the sum of the first {k} items of xs", "sum(xs[:{k}])"),
            ("smallest", "the {k} smallest items of xs, in order", "sorted(xs)[:{k}]"),
            ("raised", "xs with {k} added to each item", "[x + {k} for x in xs]"),
        ]
    ),
    *(
        (name, "s", WORDS, words, code)
        for name, words, code in [
            ("ending", "the last {k} characters of s", "s[-{k}:]"),
            ("shout", "the first {k} characters of s in upper case", "s[:{k}].upper()"),
            ("trimmed", "s without its first {k} characters", "s[{k}:]"),
        ]
    ),
]


def exercises() -> Iterator[Exercise]:
    for k in range(2, 8):
        for name, parameter, given, words, code in PATTERNS:
            body = code.format(k=k)
            tests = [Case(f"{name}({value!r})", repr(eval(body, {parameter: value}))) for value in given]
            task = f"Write a function {name}({parameter}) that returns {words.format(k=k)}."
            yield Exercise(f"{name}/{k}", task, tuple(tests), (), f"def {name}({parameter}):\n    return {body}\n")
