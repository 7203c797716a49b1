"""Makes a checkpoint from a config, with random weights and a tokenizer of its own. It needs no network."""

from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import reflexi

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TINY = {
    "hidden_size": 96,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "vocab_size": 1024,
}


def _tokenizer() -> Any:
    """Split as SmolLM2's is, and learned from the words of reflexi's own prompts and easiest tasks."""
    tokenizer, root = Tokenizer(models.BPE()), Path(reflexi.__file__).parent
    bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), bytewise])
    tokenizer.decoder = decoders.ByteLevel()
    names = [
        "agent/models/trajectory.py",
        "agent/models/critique.py",
        "train/data/starter.py",
        "train/methods/warm_start.py",
    ]
    options: Any = {"special_tokens": ["<|im_start|>", "<|im_end|>"], "initial_alphabet": bytewise.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=1024, show_progress=False, **options)
    tokenizer.train_from_iterator([*((root / name).read_text() for name in names), "\n```\n" * 20], trainer)
    return transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=TEMPLATE
    )


def make(folder: Path, kind: str = "llama", device: str = "cpu", **sizes: Any) -> Path:
    tokenizer = _tokenizer()
    ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": None, "max_position_embeddings": 4096}
    config = transformers.AutoConfig.for_model(kind, **ends, **(sizes or TINY))
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)  # type: ignore[no-untyped-call]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
