"""The whole DSS-VAE from PyTorch's own modules: the oracle for outputs, and the peer for training."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence, pad_sequence

from model_file import END, ModelFile

Settings = dict[str, Any]
SPACES = ("meaning", "syntax")


class Padded:
    """Sequences of tokens, padded with END."""

    def __init__(self, sequences: list[list[int]]) -> None:
        self.lengths = torch.tensor([len(sequence) for sequence in sequences])
        self.tokens = pad_sequence(
            [torch.tensor(sequence, dtype=torch.long) for sequence in sequences], True, END
        )
        self.mask = torch.arange(self.tokens.shape[1]) < self.lengths[:, None]

    def pack(self, values: Tensor) -> PackedSequence:
        return pack_padded_sequence(values, self.lengths, batch_first=True, enforce_sorted=False)


def gru_names(name: str, layers: int, bidirectional: bool) -> dict[str, str]:
    """The file's name for each parameter of an `nn.GRU`."""
    directions = [("forward", ""), ("backward", "_reverse")][: 1 + bidirectional]
    return {
        f"{name}.gru.{kind}_{short}_l{layer}{suffix}": f"{name}.gru.{layer}.{direction}.{part}.{kind}"
        for layer in range(layers)
        for direction, suffix in directions
        for short, part in (("ih", "input"), ("hh", "recurrent"))
        for kind in ("weight", "bias")
    }


def run_gru(gru: nn.GRU, packed: PackedSequence, start: Tensor | None, fed: Tensor | None = None) -> Tensor:
    """The top layer's packed states. `fed` is more input to the lowest layer, the same at every step."""
    assert packed.sorted_indices is not None
    x, sizes, order = packed.data, packed.batch_sizes.tolist(), packed.sorted_indices
    # Training one layer is faster on the CPU as a plain loop. Otherwise the module itself is the oracle.
    if not gru.training or gru.num_layers > 1 or gru.bidirectional:
        if fed is not None:
            x = torch.cat([x, torch.cat([fed[order[:size]] for size in sizes])], 1)
        states: Tensor = gru(packed._replace(data=x), start)[0].data
        return states
    (input_weight, weight, input_bias, bias), hidden = gru.parameters(), gru.hidden_size
    inputs = functional.linear(x, input_weight[:, : x.shape[1]], input_bias)
    constant = None if fed is None else functional.linear(fed[order], input_weight[:, x.shape[1] :])
    state, steps = inputs.new_zeros(sizes[0], hidden) if start is None else start[0, order], []
    for gates in torch.split(inputs, sizes):
        gates, state = gates if constant is None else gates + constant[: len(gates)], state[: len(gates)]
        (x_gates, x_new), (h_gates, h_new) = (
            torch.split(each, 2 * hidden, 1) for each in (gates, functional.linear(state, weight, bias))
        )
        reset, update = (x_gates + h_gates).sigmoid().chunk(2, 1)
        state = torch.addcmul(x_new, reset, h_new).tanh().lerp(state, update)
        steps.append(state)
    return torch.cat(steps)


class Decoder(nn.Module):
    def __init__(self, embedding: nn.Embedding, latent: int, sizes: Settings, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding, self.hidden, layers = embedding, sizes["hidden"], sizes["layers"]
        self.fed = sizes["feed_latents"]
        # A fed latent is more input to the lowest layer.
        inputs = embedding.embedding_dim + (latent if self.fed else 0)
        self.gru = nn.GRU(inputs, self.hidden, layers, dropout=dropout if layers > 1 else 0)
        self.dropout = nn.Dropout(dropout)
        self.start = nn.Linear(latent, layers * self.hidden)
        self.output = nn.Linear(self.hidden, embedding.num_embeddings)
        if sizes["tie_embeddings"]:
            self.output.weight = embedding.weight

    def forward(self, z: Tensor, inputs: Padded) -> Tensor:
        """The state that predicts each token, in the order of `inputs.pack`."""
        packed = inputs.pack(inputs.tokens)
        start = self.start(z).view(len(z), -1, self.hidden).transpose(0, 1).contiguous()
        embedded = packed._replace(data=self.embedding(packed.data))
        states: Tensor = self.dropout(run_gru(self.gru, embedded, start, z if self.fed else None))
        return states


class Encoder(nn.Module):
    def __init__(self, embedding: nn.Embedding, sizes: Settings, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding, self.bag = embedding, sizes["meaning_encoder"] == "bag"
        hidden, layers, self.directions = (
            sizes["encoder_hidden"],
            sizes["encoder_layers"],
            1 + sizes["bidirectional"],
        )
        between = dropout if layers > 1 else 0
        self.gru = nn.GRU(
            sizes["embed"], hidden, layers, bidirectional=sizes["bidirectional"], dropout=between
        )
        self.dropout = nn.Dropout(dropout)
        state = self.directions * hidden
        for space, width in zip(
            SPACES, (sizes["embed"], state) if self.bag else (state // 2,) * 2, strict=True
        ):
            head = nn.Sequential()
            head.hidden, head.relu = nn.Linear(width, sizes["head"]), nn.ReLU()
            head.posterior = nn.Linear(sizes["head"], 2 * sizes["latent"])
            self.add_module(space, head)

    def forward(self, ordered: Padded, bag: Padded) -> list[Tensor]:
        """Each space's `[mean | log variance]`."""
        packed = ordered.pack(ordered.tokens)
        states = run_gru(self.gru, packed._replace(data=self.embedding(packed.data)), None)
        places = pad_packed_sequence(packed._replace(data=torch.arange(len(states))), batch_first=True)[0]
        ends = [places[range(len(places)), ordered.lengths - 1], places[:, 0]][: self.directions]
        last = torch.stack([states[end].chunk(self.directions, 1)[way] for way, end in enumerate(ends)], 1)
        last = self.dropout(last)
        if self.bag:
            features = [(self.embedding(bag.tokens) * bag.mask[..., None]).sum(1), last.flatten(1)]
        else:
            features = [half.flatten(1) for half in last.chunk(2, 2)]
        return [self.get_submodule(space)(x) for space, x in zip(SPACES, features, strict=True)]


class Network(nn.Module):
    def __init__(self, sizes: Settings, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes["vocab"], sizes["embed"])
        self.encoder = Encoder(self.embedding, sizes, dropout)
        self.decoder = Decoder(self.embedding, 2 * sizes["latent"], sizes, dropout)

    @classmethod
    def load(cls, model: ModelFile) -> "Network":
        sizes = model.architecture
        tensors = {name: torch.from_numpy(value) for name, value in model.tensors.items()}
        if sizes["feed_latents"]:
            lowest = "decoder.gru.0.forward.input"
            tensors[f"{lowest}.weight"] = torch.cat(
                [tensors[f"{lowest}.weight"], tensors["decoder.conditioning.weight"]], 1
            )
            tensors[f"{lowest}.bias"] = tensors[f"{lowest}.bias"] + tensors["decoder.conditioning.bias"]
        names = gru_names("encoder", sizes["encoder_layers"], sizes["bidirectional"])
        names |= gru_names("decoder", sizes["layers"], False) | {"embedding.weight": "embedding"}
        network = cls(sizes).requires_grad_(False).eval()
        for name, parameter in network.named_parameters():
            parameter.copy_(tensors[names.get(name, name)])
        return network
