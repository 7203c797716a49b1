"""Renames, moves and new signatures, carried through to their uses. No model takes part."""

from textwrap import dedent

import pytest

from reflexi.agent.clock import Clock
from reflexi.agent.following.intent import Intent
from reflexi.agent.project.scope import Scope
from tests.samples import change

PRICING = """\
VAT = 19


def line_total(price, count=1):
    return price * count * (100 + VAT) // 100


class Basket:
    def __init__(self, owner):
        self.entries = []

    def add_item(self, item):
        self.entries.append(item)

    def count(self):
        return len(self.entries)
"""
SHOP = {"shop/__init__.py": "", "shop/pricing.py": PRICING}
FROM = "from shop.pricing import line_total\n"
BASKET = "from shop.pricing import Basket\n"
RENAME, SIGNATURE = ("def line_total", "def gross"), "price, count=1"


def followed(repo, user, *swaps, more=None):
    """`user` as the patch leaves it, once the swaps have been made in pricing.py, and what was left to do."""
    repo.commit({**SHOP, "user.py": dedent(user)})
    text = PRICING
    for old, new in swaps:
        assert old in text
        text = text.replace(old, new)
    repo.write({"shop/pricing.py": text, **(more or {})})
    patch, left, unsure = Intent(Scope.of([]), Clock(60)).followed
    repo.write({source.path: source.data for source in patch.sources})
    return repo.read("user.py").decode(), left + unsure


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (FROM + "é = 'é', line_total(2)  # line_total\n", "from shop.pricing import gross\né = 'é', gross(2)  # line_total\n"),
        ("import shop.pricing as p\nf'{p.line_total(2)}'\n", "import shop.pricing as p\nf'{p.gross(2)}'\n"),
        ("from shop.pricing import line_total as t\nt(2)\n", "from shop.pricing import gross as t\nt(2)\n"),
        ("from shop.pricing import *\nline_total(2)\n", "from shop.pricing import *\ngross(2)\n"),
        ("lazy " + FROM + "__all__ = ['line_total']\n", "lazy from shop.pricing import gross\n__all__ = ['gross']\n"),
        ("patch('shop.pricing.line_total')\r\n", "patch('shop.pricing.gross')\r\n"),
        (FROM + "def f():\n    gross = line_total(2)\n", "from shop.pricing import gross as line_total\ndef f():\n    gross = line_total(2)\n"),
        ("def f(line_total, row):\n    return line_total, row.line_total, 'line_total'\n", None),
        ("from other import line_total\nline_total(2)\n", None),
    ],
)  # fmt: skip
def test_a_renamed_function_changes_its_uses_and_nothing_else(repo, before, after):
    assert followed(repo, before, RENAME) == (after or before, [])


def test_a_renamed_method_takes_its_overrides_and_untyped_uses_along(repo):
    user = BASKET + "class Gift(Basket):\n    def add_item(self, item):\n        super().add_item(item)\n"
    user += "def make():\n    class Local(Gift):\n        def add_item(self, item): ...\n"
    user += "def fill(thing):\n    thing.add_item(1)\n    Gift('a').add_item(2)\n"
    assert followed(repo, user, ("def add_item", "def put")) == (user.replace("add_item", "put"), [])


def test_a_common_name_is_changed_only_where_the_object_is_known(repo):
    user = "def f(basket, text):\n    return basket.count(), [1].count(1), text.count('a')\n"
    assert followed(repo, user, ("def count", "def size")) == (
        user.replace("basket.count", "basket.size"),
        ["user.py:2"],
    )


def test_a_class_an_attribute_and_a_constant_are_renamed_at_once(repo):
    user = "from shop.pricing import VAT, Basket\ndef f(b: 'Basket'):\n    return b.entries, VAT\n"
    swaps = ("class Basket", "class Cart"), ("self.entries = ", "self.rows = "), ("VAT = ", "TAX = ")
    assert (
        followed(repo, user, *swaps)[0]
        == "from shop.pricing import TAX, Cart\ndef f(b: 'Cart'):\n    return b.rows, TAX\n"
    )
    assert not {b"VAT", b"self.entries"} & {*repo.read("shop/pricing.py").replace(b")", b" ").split()}


def test_a_renamed_file(repo):
    repo.commit({**SHOP, "user.py": FROM + "from shop import pricing\npricing.VAT, 'pricing'\n"})
    repo.git("mv", "shop/pricing.py", "shop/prices.py")
    (source,) = Intent(Scope.of([]), Clock(60)).followed.patch.sources
    assert source.text == "from shop.prices import line_total\nfrom shop import prices\nprices.VAT, 'pricing'\n"


def test_one_function_for_another_is_no_rename(repo):
    swaps = ("def line_total", "def halve"), ("price * count * (100 + VAT) // 100", "price / 2")
    assert followed(repo, FROM, *swaps) == (FROM, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (FROM, "from shop.totals import line_total\n"),
        ("from shop.pricing import VAT, line_total\n", "from shop.pricing import VAT\nfrom shop.totals import line_total\n"),
        ("from shop import pricing\n\npricing.line_total(2)\n", "from shop import totals\n\ntotals.line_total(2)\n"),
        ("import shop.pricing\n\nshop.pricing.line_total(shop.pricing.VAT)\n", "import shop.pricing\nimport shop.totals\n\nshop.totals.line_total(shop.pricing.VAT)\n"),
        ("def f():\n    from shop.pricing import VAT, line_total\n", "def f():\n    from shop.pricing import VAT\n    from shop.totals import line_total\n"),
    ],
)  # fmt: skip
def test_a_move(repo, before, after):
    function = PRICING[PRICING.index("def line") : PRICING.index("class")]
    assert followed(repo, before, (function, ""), more={"shop/totals.py": function}) == (after, [])


@pytest.mark.parametrize(
    ("signature", "before", "after"),
    [
        ("count, price", "line_total(5, line_total(7, 2))", "line_total(line_total(2, 7), 5)"),
        ("count, price", "line_total(5)", "line_total(1, 5)"),
        ("price, *, count=1", "line_total(\n    5,\n    2,\n)", "line_total(\n    5,\n    count=2,\n)"),
        ("price, units=1", "line_total(5, count=2), line_total(5, 2)", "line_total(5, units=2), line_total(5, 2)"),
        ("price", "line_total(5, 2)", "line_total(5)"),
        ("price, vat, count=1", "def f(vat):\n    line_total(5, 2)", "def f(vat):\n    line_total(5, vat, 2)"),
        ("price, count=1, rounded=False", "line_total(5, 2)", "line_total(5, 2)"),
    ],
)
def test_a_new_signature(repo, signature, before, after):
    assert followed(repo, f"{FROM}{before}\n", (SIGNATURE, signature)) == (f"{FROM}{after}\n", [])


def test_a_call_that_the_user_has_updated_is_kept_and_shows_what_to_pass(repo):
    own = {"user.py": FROM + "line_total('EUR', 5)\nline_total(7)\n"}
    text, left = followed(repo, FROM + "line_total(5)\nline_total(7)\n", (SIGNATURE, f"unit, {SIGNATURE}"), more=own)
    assert (text, left) == (FROM + "line_total('EUR', 5)\nline_total('EUR', 7)\n", [])


def test_an_argument_that_cannot_be_told_is_left_to_the_user(repo):
    user = BASKET + "Basket('a')\n"
    assert followed(repo, user, ("self, owner", "self, owner, limit")) == (user, ["user.py:2 `Basket('a')`"])


def test_a_function_that_became_async_is_awaited(repo):
    user = FROM + "async def f():\n    return line_total(2).real\ndef g():\n    return line_total(3)\n"
    text, left = followed(repo, user, ("def line_total", "async def line_total"))
    assert (text, left) == (user.replace("line_total(2)", "(await line_total(2))"), ["user.py:5 `line_total(3)`"])


@pytest.mark.parametrize(
    ("before", "after", "user"),
    [
        ("class User:\n    name: str\n", "class User:\n    title: str\n", "def f(path):\n    return path.name\n"),
        ("class Store:\n    def send(self): return 1\n", "class Store:\n    def post(self): return 1\n", "def f(sock):\n    sock.send()\n"),
        ("def f(): print('a')\n", "@option('--name')\ndef f(name): print(name)\n", "from m import f\nf()\n"),
        ("def f(url, loud=False): pass\n", "def f(url, wait=30): pass\n", "from m import f\nf('a', loud=True)\n"),
        ("def f(h, w): return h * 2 + w\n", "def f(w, h): return w * 2 + h\n", "from m import f\nf(5, 1)\n"),
        ("def f(a, b): return a - b\nf(1, 2) or f(2, 1)\n", "def f(b, a): return a - b\nf(2, 1) or f(1, 2)\n", ""),
        ("class B: pass\nclass A(B):\n    def save(self): pass\n", "class B:\n    def save(self): pass\nclass A(B):\n    def drop(self): pass\n", "from m import A\nA().save()\n"),
        ("def created(): return 1\n", "def on_created(): return 1\n", "publish('m.created')\n"),
        ("@dataclass\nclass P:\n    x: int\n", "@dataclass\nclass P:\n    x: int\n    _: KW_ONLY\n", "from m import P\nfor _ in 'a':\n    P(1)\n"),
    ],
)  # fmt: skip
def test_code_that_only_looks_like_a_use_is_left_alone(repo, before, after, user):
    repo.commit({"m.py": before, "user.py": user})
    repo.write({"m.py": after})
    assert not Intent(Scope.of([]), Clock(60)).followed.patch


@pytest.mark.parametrize("path", ["shop/pricing/__init__.py", "src/shop/pricing.py"])
def test_a_module_that_keeps_its_name_has_not_moved(repo, path):
    repo.commit({**SHOP, "user.py": FROM})
    repo.write({path: PRICING})
    repo.git("rm", "-q", "shop/pricing.py")
    assert not Intent(Scope.of([]), Clock(60)).refactorings


@pytest.mark.parametrize("other", ["from json import loads\nloads('1')\n", "sum([1])\n"])
def test_a_new_name_captures_no_other(repo, other):
    new = other.split("(")[0].split()[-1]
    text, _ = followed(repo, f"{FROM}{other}line_total(2)\n", ("def line_total", f"def {new}"))
    assert text == f"from shop.pricing import {new} as line_total\n{other}line_total(2)\n"


def test_a_patch_may_not_undo_the_edit(repo, runner_for):
    repo.commit(SHOP)
    repo.write({"shop/pricing.py": PRICING.replace(*RENAME).replace("19", "21").replace("len(", "bool(")})
    report = runner_for().report({})
    swaps = [RENAME[::-1], ("21", "19"), ("bool(", "len(")]
    intent = Intent(report.scope, Clock(60))
    assert [intent.is_undone_by(change(report, "shop/pricing.py", *swap)) for swap in swaps] == [True, True, False]
