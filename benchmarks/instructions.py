"""Twenty small instructions, each judged by a check that the agent never sees: python benchmarks/instructions.py"""

import json
import sys

from workbench import REFLEXI, repository, timed

from reflexi.train.data.tasks import Task
from reflexi.train.evaluation.repair import grade

# The code, the instruction, a visible test that already passes, and the hidden check.
CASES = [
    ("def mean(values):\n    return sum(values) / len(values)\n", "return 0 for an empty list", "mean([2, 4]) == 3", "mean([]) == 0"),
    ("def first(items):\n    return items[0]\n", "return None when items is empty", "first([7]) == 7", "first([]) is None"),
    ("def ratio(a, b):\n    return a / b\n", "raise ValueError if b is zero", "ratio(6, 3) == 2", "raises(ValueError, ratio, 1, 0)"),
    ("def greet(name):\n    return 'Hello, ' + name\n", "strip whitespace from the name", "greet('A') == 'Hello, A'", "greet(' A ') == 'Hello, A'"),
    ("def count(text, word):\n    return text.split().count(word)\n", "ignore case", "count('a b a', 'a') == 2", "count('Ab aB', 'AB') == 2"),
    ("def total(prices):\n    return sum(prices)\n", "round the result to two decimals", "total([1, 2]) == 3", "total([0.111, 0.222]) == 0.33"),
    ("def names(users):\n    return [user['name'] for user in users]\n", "sort the names", "names([{'name': 'a'}]) == ['a']", "names([{'name': 'b'}, {'name': 'a'}]) == ['a', 'b']"),
    ("def join(words):\n    return ' '.join(words)\n", "add a sep parameter that defaults to a space", "join('ab') == 'a b'", "join('ab', sep='-') == 'a-b'"),
    ("def port(config):\n    return config['port']\n", "default to 8080 when the key is missing", "port({'port': 1}) == 1", "port({}) == 8080"),
    ("def parse(text):\n    return int(text)\n", "return None if the text is not a number", "parse('3') == 3", "parse('x') is None"),
    ("def add_all(values):\n    total = 0\n    for value in values:\n        total += value\n    return total\n", "skip None values", "add_all([1, 2]) == 3", "add_all([1, None, 2]) == 3"),
    ("def percent(part, whole):\n    return 100 * part / whole\n", "never return more than 100", "percent(1, 2) == 50", "percent(3, 2) == 100"),
    ("def slug(title):\n    return title.replace(' ', '-')\n", "make the result lower case", "slug('a b') == 'a-b'", "slug('A B') == 'a-b'"),
    ("def tags(text):\n    return text.split(',')\n", "drop empty tags", "tags('a,b') == ['a', 'b']", "tags('a,,b,') == ['a', 'b']"),
    ("def root(x):\n    return x ** 0.5\n", "raise ValueError for negative numbers", "root(4) == 2", "raises(ValueError, root, -1)"),
    ("def merge(a, b):\n    a.update(b)\n    return a\n", "do not modify a", "merge({1: 1}, {2: 2}) == {1: 1, 2: 2}", "merge(a := {1: 1}, {2: 2}) and a == {1: 1}"),
    ("def is_yes(answer):\n    return answer == 'yes'\n", "also accept 'y'", "is_yes('yes') and not is_yes('no')", "is_yes('y')"),
    ("def shorten(text, limit):\n    return text[:limit]\n", "append '...' when the text was cut", "shorten('ab', 5) == 'ab'", "shorten('abcdefgh', 5).endswith('...')"),
    ("class Stack:\n    def __init__(self):\n        self.items = [1]\n\n    def pop(self):\n        return self.items.pop()\n", "make pop return None when the stack is empty", "Stack().pop() == 1", "(s := Stack()).pop() and s.pop() is None"),
    ("def area(width, height):\n    return width * height\n\n\ndef volume(width, height, depth):\n    return width * height * depth\n", "add a docstring to volume", "volume(1, 2, 3) == 6", "volume.__doc__"),
]  # fmt: skip
TEST = "from pytest import raises\n\nfrom subject import *\n\n\ndef test_it():\n    assert {}\n"


def main() -> None:
    done = 0
    for code, wish, visible, hidden in CASES:
        files = {"subject.py": code, "test_subject.py": TEST.format(visible)}
        task = Task(wish, "subject.py", files, hidden={"test_hidden.py": TEST.format(f"({visible}) and ({hidden})")})
        with repository(files) as root:
            seconds, run = timed([*REFLEXI, "fix", "subject.py", "-m", wish, "--apply", "--json"], root)
            result = json.loads(run.stdout)
            done += (right := result["applied"] and grade(task, root, {}, sys.executable))
        print(f"{'done' if right else 'NOT done'}, {result['status']}, {seconds:.1f} s: {wish}", flush=True)
        print(result["patch"], file=sys.stderr)
    print(f"{done} of {len(CASES)} carried out, target 12")


if __name__ == "__main__":
    main()
