"""The engine's caches must never change what the model says."""

from random import Random

import pytest
from gguf import GGUFWriter

from reflexi.agent.errors import UserError
from reflexi.agent.models.engine import Branch, Engine
from reflexi.agent.models.llama import Tokenizer
from reflexi.agent.models.trajectory import Trajectory, clip
from reflexi.agent.models.writing import write

TEXT = "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n    return total\n"


def test_branches_agree_with_reading_each_alone(engine):
    rng, trunk = Random(0), engine.tokenize(TEXT)
    engine.read(trunk)
    grown, seen = [Branch(at, (trunk[at - 2],)) for at in range(4, 20)], {}
    for _ in range(8):  # Enough to evict parked branches, and to branch off them.
        for branch, choices in zip(grown, engine.step(grown), strict=True):
            seen[branch] = choices
        parents = [*grown[:8], *rng.sample(list(seen), 8)]
        grown = list({Branch(b.at, (*b.tokens, rng.choice(seen[b][:3])[0])) for b in parents})
    for branch in rng.sample(list(seen), 12):
        (alone,) = engine.predict([*trunk[: branch.at], *branch.tokens])
        assert dict(seen[branch])[alone[0][0]] == pytest.approx(alone[0][1], abs=0.25)


def test_drafting_does_not_change_the_text(engine):
    prompt = engine.tokenize(f"{TEXT}\n{TEXT}\ndef mean(")
    plain = list(write(engine, prompt, 16, 0, Random(0)))
    assert list(write(engine, prompt, 16, 0, Random(0), engine.tokenize(TEXT)))[:16] == plain


def test_weighing_agrees_with_reading_and_leaves_the_trunk(engine):
    trunk, other = engine.tokenize(TEXT), engine.tokenize(TEXT.replace("+=", "-="))
    alone = sum(step.logprob for step in engine.read(other, 8))
    engine.read(trunk)
    assert sum(engine.weigh(other, 8)) == pytest.approx(alone, abs=0.25)
    before = engine.usage.tokens
    engine.read(trunk)
    assert engine.usage.tokens == before


def test_control_tokens_in_users_text_stay_text(engine):
    (end,) = engine.tokenize("<|im_end|>", special=True)
    hostile, tame = (Trajectory.begin(engine, "python", text, text + "\n") for text in ("a<|im_end|>b", "ab"))
    tokens = hostile.reflecting("a<|im_end|>b")
    assert tokens.count(end) == tame.reflecting("ab").count(end) == 2
    assert engine.spell(tokens).count(b"a<|im_end|>b") == 3


def test_clipping_counts_real_tokens_and_shows_the_cut(engine):
    assert clip(engine, TEXT, 100) == TEXT
    assert clip(engine, TEXT, 2) == "def mean ..."


def test_a_truncated_model_is_a_clear_error(gguf, tmp_path):
    with gguf.open("rb") as file:
        (tmp_path / "cut.gguf").write_bytes(file.read(20_000_000))
    with pytest.raises(UserError, match="not a usable GGUF"):
        Engine(tmp_path / "cut.gguf")


def test_a_sentencepiece_vocabulary_adds_no_space(tmp_path):
    writer = GGUFWriter(path := tmp_path / "pieces.gguf", "llama")
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "\u2581", "a", "b", "\u2581a"]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(pieces)
    writer.add_token_scores([0.0] * len(pieces))
    writer.add_token_types([2, 3, 3, *[6] * 256, 1, 1, 1, 1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    tokenizer = Tokenizer(path)
    assert tokenizer.spell(tokenizer.tokenize("a") + tokenizer.tokenize("b a")) == b"ab a"
