"""Generation in PyTorch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from loop import BLOCK
from model_file import END, MAX_WORDS, Floats, ModelFile, Numbers

State = tuple[Tensor, Tensor]


def pick(weights: Tensor) -> Tensor:
    running = weights.cumsum(1, dtype=torch.float32)
    goal = torch.rand(len(weights), 1, device=weights.device) * running[:, -1:]
    return torch.searchsorted(running, goal)[:, 0].clamp_(max=weights.shape[1] - 1)


class TorchStepper:
    def __init__(self, model: ModelFile, dtype: torch.dtype, temperature: float, device: str = "cpu") -> None:
        def load(values: Floats) -> Tensor:
            return torch.from_numpy(values).to(device, dtype)

        if model.architecture["layers"] != 1:
            raise ValueError("the timed peers have one decoder layer")
        self.device, self.dtype, self.temperature = device, dtype, temperature
        self.word_gates = load(model.word_gates())
        self.first_state = [load(part) for part in model.linear("decoder.start")]
        self.recurrent = [load(part) for part in model.linear("decoder.gru.0.forward.recurrent")]
        fed = model.architecture["feed_latents"]
        self.conditioning = [load(part) for part in model.linear("decoder.conditioning")] if fed else None
        padding, scale = -len(model.words) % BLOCK, np.float32(1 / (temperature or 1))
        self.output = load(np.pad(model.tensors["decoder.output.weight"] * scale, ((0, padding), (0, 0))))
        self.bias = load(np.pad(model.output_bias() * scale, (0, padding), constant_values=-1e4))

    def start(self, latents: Floats) -> State:
        z = torch.from_numpy(latents).to(self.device, self.dtype)
        conditioning = functional.linear(z, *self.conditioning) if self.conditioning else z[:, :0]
        return functional.linear(z, *self.first_state), conditioning

    def advance(self, hidden: Tensor, conditioning: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        size, gates = hidden.shape[1], self.word_gates[words]
        if self.conditioning:
            gates += conditioning
        products = functional.linear(hidden, *self.recurrent)
        reset, update = (gates[:, : 2 * size] + products[:, : 2 * size]).sigmoid_().chunk(2, 1)
        hidden = (
            torch.addcmul(gates[:, 2 * size :], reset, products[:, 2 * size :]).tanh_().lerp_(hidden, update)
        )
        logits = functional.linear(hidden, self.output, self.bias)
        if not self.temperature:
            # NumPy's argmax is vectorised, and PyTorch's on the CPU is not.
            plain = self.device == "cpu" and self.dtype == torch.float32
            return hidden, torch.from_numpy(logits.numpy().argmax(1)) if plain else logits.argmax(1)
        blocks = logits.softmax(1).view(len(logits), -1, BLOCK)
        block = pick(blocks.sum(2))
        return hidden, block * BLOCK + pick(blocks[torch.arange(len(block), device=self.device), block])

    def step(self, state: State, words: Numbers) -> tuple[State, Numbers]:
        hidden, chosen = self.advance(*state, torch.from_numpy(words))
        return (hidden, state[1]), chosen.numpy()

    def keep(self, state: State, rows: Numbers) -> State:
        return state[0][rows], state[1][rows]


class GraphDecoder:
    """On a GPU: runs of steps replayed as a CUDA graph, with a look at the host only between runs."""

    RUN = 5

    def __init__(self, stepper: TorchStepper, example: Floats) -> None:
        self.stepper = stepper
        self.hidden, self.conditioning = stepper.start(example)
        self.words = torch.full((len(example), self.RUN), END, device=stepper.device)
        self.graph = torch.cuda.CUDAGraph()
        self.run()
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph):
            self.run()

    def run(self) -> None:
        hidden = self.hidden
        for position in range(self.RUN):
            previous = self.words[:, position - 1]
            hidden, self.words[:, position] = self.stepper.advance(hidden, self.conditioning, previous)
        self.hidden.copy_(hidden)

    def __call__(self, latents: Floats) -> Numbers:
        for held, fresh in zip((self.hidden, self.conditioning), self.stepper.start(latents), strict=True):
            held.copy_(fresh)
        self.words.fill_(END)
        output = np.zeros((len(latents), 0), dtype=np.int64)
        while output.shape[1] < MAX_WORDS and not (output == END).any(1).all():
            self.graph.replay()
            output = np.hstack([output, self.words.cpu().numpy()])
        return np.where((output == END).cumsum(1) > 0, END, output)
