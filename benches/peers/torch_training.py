"""A training step in PyTorch, with the model, noise and losses of a syngraft recipe."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_file import END, UNKNOWN
from torch_model import Decoder, Network, Padded, Settings
from trees import Sentence

# Each side task: its latent, and what it predicts.
TASKS = {
    "bag_of_words": (0, "words"),
    "tree": (1, "tree"),
    "adversary_words": (1, "words"),
    "adversary_tree": (0, "tree"),
    "adversary_meaning_sentence": (0, "sentence"),
    "adversary_syntax_sentence": (1, "sentence"),
}
CONTENT_TAGS = ("NN", "VB", "JJ", "RB", "CD")


@dataclass
class Batch:
    words: Padded
    ordered: Padded
    bag: Padded
    # For "main", "sentence" and "tree": what the decoder reads, and its packed targets.
    teaching: dict[str, tuple[Padded, Tensor]]
    # The sampled words with their log weights, and each word's place among them.
    sample: tuple[Tensor, Tensor] | None
    places: Tensor


class Corpus:
    def __init__(self, sentences: list[Sentence], recipe: Settings) -> None:
        self.recipe, limits = recipe, recipe["train"]
        self.sentences = [
            each
            for each in sentences
            if len(each.words) <= limits["max_words"] and len(each.tree) <= limits["max_tree_tokens"]
        ]
        counts = Counter(word.lower() for each in self.sentences for word in each.words)
        self.numbers = {
            word: rank for rank, (word, _) in enumerate(counts.most_common(recipe["model"]["vocab"] - 2), 2)
        }
        labels = {label for each in self.sentences for label in each.tree}
        self.labels = {label: rank for rank, label in enumerate(sorted(labels), 2)}
        self.vocab = len(self.numbers) + 2
        self.by_tag: dict[str, list[int]] = defaultdict(list)
        for each in self.sentences:
            for word, tag in zip(self.numbered(each), each.tags, strict=True):
                self.by_tag[tag].append(word)
        self.function = [
            word for tag, words in self.by_tag.items() if not tag.startswith(CONTENT_TAGS) for word in words
        ]

    def numbered(self, sentence: Sentence) -> list[int]:
        return [self.numbers.get(word.lower(), UNKNOWN) for word in sentence.words]

    def batch(self) -> Batch:
        noise, chosen = (
            self.recipe["noise"],
            random.sample(self.sentences, self.recipe["train"]["batch_size"]),
        )
        words, ordered, bag = [self.numbered(each) for each in chosen], [], []
        for numbers, sentence in zip(words, chosen, strict=True):
            tagged = [
                (word, tag, tag.startswith(CONTENT_TAGS))
                for word, tag in zip(numbers, sentence.tags, strict=True)
            ]
            rates = noise["swap_function_words"], noise["swap_content_words"]
            ordered.append(
                [
                    random.choice(self.by_tag[tag]) if random.random() < rates[kind] else word
                    for word, tag, kind in tagged
                ]
            )
            kept = [
                word
                for word, _, content in tagged
                if content or random.random() >= noise["drop_function_words"]
            ]
            bag.append(kept + random.choices(self.function, k=random.randint(0, noise["add_function_words"])))
        dropped = [
            [UNKNOWN if random.random() < noise["word_dropout"] else word for word in each] for each in words
        ]
        trees = [[self.labels[label] for label in each.tree] for each in chosen]
        teaching = {}
        for name, inputs, targets in (
            ("main", dropped, words),
            ("sentence", words, words),
            ("tree", trees, trees),
        ):
            read = Padded([[END, *each] for each in inputs])
            teaching[name] = read, read.pack(Padded([[*each, END] for each in targets]).tokens).data

        size, sample, places = self.recipe["loss"]["sampled_words"], None, torch.arange(self.vocab)
        if size:
            certain = places < size // 2
            certain[teaching["main"][1]] = True
            chance = torch.where(certain, 1.0, size // 2 / (self.vocab - size // 2))
            taken = torch.rand(self.vocab) < chance
            sample, places = (places[taken], -chance[taken].log()), taken.cumsum(0) - 1
        return Batch(Padded(words), Padded(ordered), Padded(bag), teaching, sample, places)


def word_logits(output: nn.Linear, x: Tensor, batch: Batch) -> Tensor:
    if batch.sample is None:
        return functional.linear(x, output.weight, output.bias)
    words, log_weights = batch.sample
    return functional.linear(x, output.weight.index_select(0, words), output.bias[words] + log_weights)


def sequence_loss(decoder: Decoder, z: Tensor, batch: Batch, kind: str) -> Tensor:
    inputs, targets = batch.teaching[kind]
    states = decoder(z, inputs)
    if kind == "tree":
        return functional.cross_entropy(decoder.output(states), targets, reduction="sum")
    return functional.cross_entropy(
        word_logits(decoder.output, states, batch), batch.places[targets], reduction="sum"
    )


class Bag(nn.Module):
    def __init__(self, sizes: Settings, tied_to: nn.Embedding | None) -> None:
        super().__init__()
        self.bridge = nn.Linear(sizes["latent"], sizes["embed"]) if tied_to else nn.Identity()
        self.output = nn.Linear(sizes["embed" if tied_to else "latent"], sizes["vocab"])
        if tied_to:
            self.output.weight = tied_to.weight

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        log_probs = word_logits(self.output, self.bridge(z), batch).float().log_softmax(1)
        shares = batch.words.mask / batch.words.lengths[:, None]
        return -(log_probs.gather(1, batch.places[batch.words.tokens]) * shares).sum()


class Trainer:
    def __init__(self, corpus: Corpus, dtype: torch.dtype) -> None:
        self.recipe, self.dtype = corpus.recipe, dtype
        sizes, loss, train = (
            self.recipe["model"] | {"vocab": corpus.vocab},
            self.recipe["loss"],
            self.recipe["train"],
        )
        dropout, latent = self.recipe["noise"]["gru_dropout"], sizes["latent"]
        self.network, self.tasks = Network(sizes, dropout), dict[str, nn.Module]()
        tree_sizes = sizes | {"hidden": loss["tree_hidden"], "layers": 1, "tie_embeddings": False}
        for name, (_, kind) in TASKS.items():
            if not loss[name]:
                continue
            if kind == "words":
                tied = sizes["tie_embeddings"] and name == "bag_of_words"
                self.tasks[name] = Bag(sizes, self.network.embedding if tied else None)
            elif kind == "tree":
                self.tasks[name] = Decoder(
                    nn.Embedding(len(corpus.labels) + 2, loss["tree_embed"]), latent, tree_sizes, dropout
                )
            else:
                self.tasks[name] = Decoder(nn.Embedding(corpus.vocab, sizes["embed"]), latent, sizes, dropout)
        sides = [nn.ModuleList([self.network]), nn.ModuleList()]
        for name, task in self.tasks.items():
            sides[name.startswith("adversary")].append(task)
        self.sides = [list(side.parameters()) for side in sides]
        parameters = self.sides[0] + self.sides[1]
        for parameter in parameters:
            nn.init.uniform_(parameter, -train["init_range"], train["init_range"])
        betas = train["beta1"], train["beta2"]
        self.optimizer = torch.optim.AdamW(
            parameters, train["learning_rate"], betas, weight_decay=train["weight_decay"], fused=True
        )

    def loss(self, batch: Batch) -> Tensor:
        weights, latents, total = self.recipe["loss"], [], torch.zeros(())
        for space, posterior in zip(
            ("meaning", "syntax"), self.network.encoder(batch.ordered, batch.bag), strict=True
        ):
            mean, log_variance = posterior.float().chunk(2, 1)
            latents.append(mean + (log_variance / 2).exp() * torch.randn_like(mean))
            total = (
                total + weights[f"kl_{space}"] * (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
            )
        total = total + sequence_loss(self.network.decoder, torch.cat(latents, 1), batch, "main")
        for name, task in self.tasks.items():
            z, weight = latents[TASKS[name][0]], weights[name]
            if name.startswith("adversary"):
                # The same value, with its gradient reversed: one pass trains the adversary and fools it.
                z, weight = z.detach() - weight * (z - z.detach()), 1.0
            total = total + weight * (
                sequence_loss(task, z, batch, TASKS[name][1]) if isinstance(task, Decoder) else task(z, batch)
            )
        return total / len(latents[0])

    def step(self, batch: Batch) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            loss = self.loss(batch)
        torch.autograd.backward(loss)
        for side in filter(None, self.sides):
            nn.utils.clip_grad_norm_(side, self.recipe["train"]["clip_norm"], foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def multiply_adds(self, batch: Batch) -> int:
        """In the matrix products of syngraft's step, which multiplies each distinct input token once."""
        sentences = len(batch.words.lengths)

        def recurrent(gru: nn.GRU, inputs: Padded, embed: int) -> int:
            tokens, gates = inputs.tokens[inputs.mask], 3 * gru.hidden_size * (1 + gru.bidirectional)
            lowest = len(set(tokens.tolist())) * embed + sentences * (gru.input_size - embed)
            above = (gru.num_layers - 1) * gru.hidden_size * (1 + gru.bidirectional)
            return int(gates * (lowest + len(tokens) * (gru.num_layers * gru.hidden_size + above)))

        def each_sentence(module: nn.Module) -> int:
            return sentences * sum(
                part.weight.numel() for part in module.modules() if isinstance(part, nn.Linear)
            )

        encoder = self.network.encoder
        total = recurrent(encoder.gru, batch.ordered, encoder.embedding.embedding_dim) + each_sentence(
            encoder
        )
        for kind, task in [
            ("main", self.network.decoder),
            *((TASKS[name][1], task) for name, task in self.tasks.items()),
        ]:
            if isinstance(task, Decoder):
                inputs, targets = batch.teaching[kind]
                total += recurrent(task.gru, inputs, task.embedding.embedding_dim) + each_sentence(task.start)
                rows = len(targets)
            else:
                assert isinstance(task, Bag)
                total, rows = total + each_sentence(task.bridge), sentences
            words = len(batch.sample[0]) if batch.sample and kind != "tree" else task.output.out_features
            total += rows * task.output.in_features * words
        return 3 * total
