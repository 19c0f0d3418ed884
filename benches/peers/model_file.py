"""Reads a syngraft model file, for the peers. See docs/formats.md."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

END, UNKNOWN = 0, 1
MAX_WORDS = 100

Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]


@dataclass
class ModelFile:
    architecture: dict[str, Any]
    words: list[str]
    tensors: dict[str, Floats]

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        with safe_open(path, "np") as file:
            names = [name for name in list(file.keys()) if not name.startswith("screen.")]
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in names}
            metadata = file.metadata()
        tensors = {name: value[0] if name.endswith(".bias") else value for name, value in tensors.items()}
        tensors.setdefault("decoder.output.weight", tensors["embedding"])
        return cls(json.loads(metadata["architecture"]), metadata["vocabulary"].lower().split("\n"), tensors)

    def linear(self, name: str) -> tuple[Floats, Floats]:
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def word_gates(self) -> Floats:
        """The decoder's input product for every word, so that a step looks it up."""
        weight, bias = self.linear("decoder.gru.0.forward.input")
        return self.tensors["embedding"] @ weight.T + bias

    def output_bias(self) -> Floats:
        """With `<unk>` banned. syngraft also forbids an empty sentence; the peers are spared that."""
        bias = self.tensors["decoder.output.bias"].copy()
        bias[UNKNOWN] = -1e4
        return bias
