"""Reads a safetensors checkpoint one tensor at a time, merging a LoRA adapter on the way."""

import json
import re
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches numpy bfloat16.
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from reflexi.agent.errors import UserError

Tensor = NDArray[np.float32]


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {error}.") from error


class Tensors:
    """All the tensors in a folder, however they are sharded."""

    def __init__(self, folder: Path, pattern: str = "model*.safetensors") -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._files: dict[str, Path] = {}
        for path in sorted(folder.glob(pattern)):
            try:
                with safe_open(path, "numpy") as file:
                    for name in file.keys():  # noqa: SIM118  It is not a dict.
                        self.shapes[name], self._files[name] = tuple(file.get_slice(name).get_shape()), path
            except SafetensorError as error:
                raise UserError(f"{path} is damaged ({error}): download it again.") from error
        if not self.shapes:
            raise UserError(f"{folder} holds no {pattern}.")

    def read(self, name: str) -> Tensor:
        # Opened each time: a file left mapped would keep all that was read from it in memory.
        with safe_open(self._files[name], "numpy") as file:
            return np.asarray(file.get_tensor(name), np.float32)


class Adapter:
    """A LoRA adapter as peft saves it."""

    def __init__(self, folder: Path, base: Tensors) -> None:
        self._config = read_json(folder / "adapter_config.json")
        self._tensors = Tensors(folder, "adapter_model.safetensors")
        if self._config.get("peft_type") != "LORA" or self._config.get("use_dora"):
            raise UserError(f"{folder} is not a plain LoRA adapter: merge it with peft first.")
        for name, shape in self._tensors.shapes.items():
            match = re.fullmatch(r"base_model\.model\.(.+)\.lora_([AB])\.weight", name)
            if not match:
                raise UserError(f"The adapter holds {name}, which is not a LoRA matrix: merge it with peft first.")
            weight, side = base.shapes.get(f"{match[1]}.weight"), int(match[2] == "A")
            if not weight or weight[side] != shape[side]:
                raise UserError(f"The adapter's {match[1]} does not fit this model: it was trained on another.")

    def factors(self, name: str) -> tuple[Tensor, Tensor] | None:
        """A and B for a weight of the base, scaled so that B @ A is what it gains."""
        module = name.removesuffix(".weight")
        key = f"base_model.model.{module}.lora_{{}}.weight"
        if key.format("A") not in self._tensors.shapes:
            return None
        a, b = (self._tensors.read(key.format(side)) for side in "AB")
        patterns = self._config.get("alpha_pattern") or {}
        matching = (alpha for pattern, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({pattern})", module))
        scale = next(matching, self._config["lora_alpha"]) / len(a) ** (0.5 if self._config.get("use_rslora") else 1)
        return a, np.float32(scale) * b

    def merge(self, name: str, weight: Tensor) -> Tensor:
        return weight + factors[1] @ factors[0] if (factors := self.factors(name)) else weight
