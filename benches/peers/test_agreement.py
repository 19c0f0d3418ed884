"""syngraft against PyTorch and ONNX Runtime, on the same weights."""

import json

import numpy as np
import pytest
import torch

import loop
import product
from model_file import END, UNKNOWN, ModelFile
from onnx_peer import OnnxStepper
from torch_model import Network, Padded
from torch_peer import TorchStepper

DATA = product.ROOT / "tests" / "data"
STACKED = "[model]\nlayers = 2\nencoder_layers = 2\nbidirectional = true"


@pytest.fixture(scope="module", params=["shipped", "paper", "stacked"])
def path(request, tmp_path_factory):
    if request.param == "shipped":
        return product.SHIPPED
    folder = tmp_path_factory.mktemp("model")
    config = (DATA / "tiny.toml").read_text().replace("epochs = 8", "epochs = 8\ninit_range = 0.7")
    (folder / "config.toml").write_text(
        config.replace("[model]", STACKED) if request.param == "stacked" else config
    )
    files = ["--trees", DATA / "trees.txt", "--dev", DATA / "trees.txt", "--config", folder / "config.toml"]
    product.run("syngraft", "train", "--preset", "ptb", *files, "--out", folder / "model")
    return folder / "model"


def generate(path, task, *options, lines=None):
    """Each sentence's word numbers with its end, and their log-probabilities."""
    numbers = {word: number for number, word in enumerate(ModelFile.read(path).words)}
    output = product.run(
        "syngraft", task, "--model", path, "--format", "jsonl", "--seed", 1, *options, lines=lines
    )
    tokens = [json.loads(line)["tokens"] for line in output]
    words = [[numbers[token["word"].lower()] for token in sentence] for sentence in tokens]
    return words, [[token["log_prob"] for token in sentence] for sentence in tokens]


def inputs(path, count=200):
    words = ModelFile.read(path).words
    sentences = [
        [word for word in each if word != END]
        for each in generate(path, "sample", "-n", count, "--top-k", 9)[0]
    ]
    return sentences, *product.encode(path, [" ".join(words[word] for word in each) for each in sentences])


def log_softmax(network, latents, sentences):
    """PyTorch's log-probabilities of every word at every step, for each sentence."""
    for z, words in zip(torch.from_numpy(latents), sentences, strict=True):
        yield network.decoder.output(network.decoder(z[None], Padded([[END, *words[:-1]]]))).log_softmax(1)


def test_latents_match(path):
    sentences, _, latents = inputs(path)
    posteriors = Network.load(ModelFile.read(path)).encoder(Padded(sentences), Padded(sentences))
    np.testing.assert_allclose(
        latents, torch.cat([each.chunk(2, 1)[0] for each in posteriors], 1), atol=1e-4, equal_nan=False
    )


@pytest.mark.parametrize("temperature", [0, 3])
def test_logits_match_and_greedy_takes_the_best(path, temperature):
    _, records, latents = inputs(path)
    sentences, found = generate(
        path, "decode", "--temperature", temperature, "--max-words", 40, lines=records
    )
    expected = log_softmax(Network.load(ModelFile.read(path)), latents, sentences)
    for words, log_probs, steps in zip(sentences, found, expected, strict=True):
        chosen = steps[range(len(words)), words]
        np.testing.assert_allclose(log_probs, chosen, atol=1e-3, equal_nan=False)
        steps[:, UNKNOWN] = steps[0, END] = -torch.inf
        assert temperature or (steps.amax(1) - chosen).max() < 1e-4


def test_the_training_peer_computes_the_same_network(path):
    sentences, _, latents = inputs(path, 20)
    network, padded = Network.load(ModelFile.read(path)), Padded(sentences)
    fast, plain = (
        [*network.train(mode).encoder(padded, padded), network.decoder(torch.from_numpy(latents), padded)]
        for mode in (True, False)
    )
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


def steppers(temperature):
    model = ModelFile.read(product.SHIPPED)
    return [TorchStepper(model, torch.float32, temperature), OnnxStepper(model, "f32", temperature, 1)]


def test_the_timed_peers_write_the_same_greedy_sentences():
    _, records, latents = inputs(product.SHIPPED)
    ours = [
        [word for word in each if word != END]
        for each in generate(product.SHIPPED, "decode", lines=records)[0]
    ]
    for stepper in steppers(0):
        assert [row[row != END].tolist() for row in loop.decode(stepper, latents)] == ours


def test_the_timed_peers_sample_from_the_model():
    latents = np.zeros((4000, 2 * ModelFile.read(product.SHIPPED).architecture["latent"]), np.float32)
    steps = next(log_softmax(Network.load(ModelFile.read(product.SHIPPED)), latents[:1], [[END]]))
    steps[0, UNKNOWN] = -torch.inf
    torch.manual_seed(1)
    for stepper in steppers(2.0):
        words = stepper.step(stepper.start(latents), np.full(len(latents), END))[1]
        drawn = np.bincount(words, minlength=steps.shape[1]).cumsum() / len(words)
        assert np.abs(drawn - (steps[0] / 2).softmax(0).cumsum(0).numpy()).max() < 0.03
