"""Converted models against transformers: token ids and logits."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers
from gguf import GGUFReader

from reflexi.agent.errors import UserError
from reflexi.agent.models.engine import Engine
from reflexi.quantize.pipeline import build
from reflexi.quantize.rounding import importance

pytestmark = pytest.mark.slow

TEXT = 'def café(x):\n    return x ** 12345 + 0.5  # naïve 计算\n\n\tprint("it\'s")\n'
QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}no thinking{% endif %}"
)
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}


def tiny(folder, kind, **options):
    """A sharded random model, whose vocabulary is padded beyond its tokenizer's as Qwen's is."""
    tokenizer, split = tokenizers.Tokenizer(tokenizers.models.BPE()), tokenizers.pre_tokenizers
    bytes_ = split.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = split.Sequence([split.Split(tokenizers.Regex(QWEN_SPLIT), "isolated"), bytes_])
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=300, initial_alphabet=bytes_.alphabet(), special_tokens=special)
    tokenizer.train_from_iterator([TEXT], trainer)
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=TEMPLATE
    )
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **{"vocab_size": 320, "num_hidden_layers": 2} | sizes | options)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():  # Biases and norms too, or dropping one would go unseen.
        parameter.data += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size="100KB")
    wrapped.save_pretrained(folder)
    return model, wrapped


def assert_agrees(path, model, tokenizer, tolerance):
    with closing(Engine(path)) as engine:
        tokens = engine.tokenize(TEXT)
        assert tokens == tokenizer.encode(TEXT, add_special_tokens=False)
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TEXT}]
        chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, enable_thinking=False)
        assert engine.chat("Be brief.", TEXT) == chat["input_ids"]
        ours = np.array([row.copy() for row in engine.logits(tokens, len(tokens))])
    with torch.no_grad():
        np.testing.assert_allclose(ours, model(torch.tensor([tokens])).logits[0], atol=tolerance)


def test_smollm2_agrees_with_transformers(checkpoint, tmp_path):
    build(str(checkpoint), tmp_path / "m.gguf", "F16", print, check=False)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    assert_agrees(tmp_path / "m.gguf", model, transformers.AutoTokenizer.from_pretrained(checkpoint), 0.3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("qwen2", {"tie_word_embeddings": True}),
        ("smollm3", {"num_hidden_layers": 4, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}),
        ("qwen3", {"head_dim": 32, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
        ("llama", {"rope_parameters": LLAMA3_ROPE}),
    ],
)
def test_tiny_models_agree_with_transformers_with_and_without_an_adapter(tmp_path, kind, options):
    model, tokenizer = tiny(base := tmp_path / "base", kind, **options)
    assert len(list(base.glob("*.safetensors"))) > 1
    build(str(base), tmp_path / "base.gguf", "F16", print, check=False)
    assert_agrees(tmp_path / "base.gguf", model, tokenizer, 0.05)
    lora = peft.LoraConfig(
        r=4, lora_alpha=6, target_modules="all-linear", init_lora_weights=False, use_rslora=kind == "qwen2"
    )
    adapted = peft.get_peft_model(model, lora).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    build(str(base), tmp_path / "merged.gguf", "F16", print, adapter=str(tmp_path / "adapter"), check=False)
    assert_agrees(tmp_path / "merged.gguf", adapted, tokenizer, 0.05)


def test_importance_is_measured_for_every_weight_that_is_multiplied(gguf):
    matrix, tensors = importance(gguf), GGUFReader(gguf).tensors
    widths = {tensor.name: tensor.shape[0] for tensor in tensors if "blk" in tensor.name and len(tensor.shape) == 2}
    assert {name: len(sums) for name, sums in matrix.items()} == widths
    assert all(sums.min() > 0 and sums.max() > 2 * sums.mean() for sums in matrix.values())


def test_fewer_bits_are_smaller_and_agree_less(tmp_path):
    tiny(tmp_path, "qwen2")
    paths = {kind: tmp_path / f"{kind}.gguf" for kind in ("F16", "Q8_0", "Q4_K_M", "Q4_0")}
    kl = {kind: build(str(tmp_path), path, kind, print).kl for kind, path in paths.items()}
    assert 0 == kl["F16"] < kl["Q8_0"] < kl["Q4_K_M"] < kl["Q4_0"]
    sizes = [path.stat().st_size for path in paths.values()]
    assert sizes == sorted(sizes, reverse=True)


def test_the_command_reports_and_needs_no_torch(tmp_path):
    tiny(tmp_path, "qwen3")
    without_torch = "import sys; sys.modules['torch'] = sys.modules['transformers'] = None; import reflexi.__main__"
    command = [sys.executable, "-c", without_torch, "quantize", tmp_path, "-o", tmp_path / "m.gguf", "--type", "q8_0"]
    first, again = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert all(word in first.stdout for word in ["MB", "tokens a second", "KL", "top-1"]), first.stderr
    assert (again.returncode, "exists" in again.stderr) == (2, True)


def test_what_cannot_be_converted_is_refused_and_leaves_nothing(tmp_path):
    tiny(base := tmp_path / "base", "qwen2")
    with pytest.raises(UserError, match="no type Q9"):
        build(str(base), tmp_path / "m.gguf", "Q9", print)
    shutil.copy(base / "config.json", next(base.glob("*.safetensors")))
    with pytest.raises(UserError, match="damaged"):
        build(str(base), tmp_path / "m.gguf", "Q4_0", print)
    (base / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(UserError, match="gpt2 architecture is not supported"):
        build(str(base), tmp_path / "m.gguf", "Q4_0", print)
    assert list(tmp_path.iterdir()) == [base]
