"""Times training in syngraft and in PyTorch in one run, with the same recipe and sentences."""

import argparse
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

import torch

import product
import trees
from torch_model import Settings
from torch_training import Batch, Corpus, Trainer

PRESETS = product.ROOT / "src" / "vae" / "train" / "presets"


def read_recipe(preset: str, config: Path | None) -> Settings:
    recipe: Settings = {}
    for path in filter(None, (PRESETS / "ptb.toml", PRESETS / f"{preset}.toml", config)):
        for section, settings in tomllib.loads(path.read_text()).items():
            recipe.setdefault(section, {}).update(settings)
    return recipe


def our_rate(args: argparse.Namespace) -> float:
    """The best of the logged windows after the first. Making the batches is timed too."""
    with tempfile.TemporaryDirectory() as folder:
        command = [product.program("syngraft"), "train", "--trees", *args.trees, "--dev", args.trees[0]]
        command += ["--preset", args.preset, "--threads", args.threads, "--log-every", args.steps]
        command += ["--out", Path(folder, "model"), *(["--config", args.config] if args.config else [])]
        with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as training:
            assert training.stderr
            rates = (float(line.split()[-1]) for line in training.stderr if line.startswith("step"))
            windows = [next(rates) for _ in range(1 + args.rounds)]
            training.kill()
    return max(windows[1:])


def peer_rate(trainer: Trainer, batches: list[Batch]) -> float:
    """The batches are made beforehand, and are not timed."""
    start = time.perf_counter()
    for batch in batches:
        trainer.step(batch)
    return sum(len(batch.words.lengths) for batch in batches) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=Path, nargs="+", required=True)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=10, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    corpus = Corpus(
        [each for path in args.trees for each in trees.read(path)], read_recipe(args.preset, args.config)
    )
    batches = [corpus.batch() for _ in range(args.steps)]
    rates = {}
    for name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16)):
        trainer = Trainer(corpus, dtype)
        rates[name] = peer_rate(trainer, batches[:1])
        # Without AVX-512 BF16, bf16 is too slow to be worth more than that one step.
        if 2 * rates[name] > rates["f32"]:
            rates[name] = max(peer_rate(trainer, batches) for _ in range(args.rounds))
    ours = our_rate(args)
    work = sum(map(trainer.multiply_adds, batches)) / sum(len(batch.words.lengths) for batch in batches)
    others = ", ".join(f"PyTorch {name} {rate:.1f}" for name, rate in rates.items())
    print(f"sentences a second: {args.preset}, {corpus.vocab} words, {args.threads} threads")
    print(f"syngraft {ours:.1f} = {ours / max(rates.values()):.2f}x ({others})")
    print(f"{ours * work / args.threads / 1e9:.1f} G multiply-adds a second in each thread")


if __name__ == "__main__":
    main()
