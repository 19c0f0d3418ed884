"""Times decoding in syngraft, PyTorch and ONNX Runtime in one run, on the same weights and latents."""

import argparse
import itertools
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import loop
import product
import trees
from model_file import END, Floats, ModelFile, Numbers
from torch_peer import GraphDecoder, TorchStepper

Decoder = Callable[[Floats], Numbers]
# A peer may cut a large batch into pieces of this size too, where that suits its caches better.
PIECE = 128
# A peer this many times slower than the best at one batch size is not timed again.
HOPELESS = 3


def cpu_peers(model: ModelFile, temperature: float, threads: int) -> dict[str, Decoder]:
    # Imported here, since a GPU host need have only PyTorch.
    from threadpoolctl import threadpool_limits

    from onnx_peer import OnnxStepper

    # NumPy only makes the first states, and its idle threads would spin against the peer's.
    threadpool_limits(1, user_api="blas")
    torch.set_num_threads(threads)
    peers: dict[str, Decoder] = {}
    for name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16)):
        peers[f"PyTorch {name}"] = partial(loop.decode, TorchStepper(model, dtype, temperature))
    for precision in ("f32", "int8", "int8-all"):
        peers[f"ONNX Runtime {precision}"] = partial(
            loop.decode, OnnxStepper(model, precision, temperature, threads)
        )
    return peers


def rate(decoder: Decoder, latents: Floats, batch: int, seconds: float) -> float:
    """Words a second, over whole batches, after a warm-up a third as long."""
    batches: Iterator[Floats] = itertools.cycle(
        [latents[first : first + batch] for first in range(0, len(latents) - batch + 1, batch)]
    )
    for limit in (seconds / 3, seconds):
        start, words = time.perf_counter(), 0
        while time.perf_counter() - start < limit:
            words += int((decoder(next(batches)) != END).sum())
    return words / (time.perf_counter() - start)


def our_rate(args: argparse.Namespace, records: Path, temperature: float, batch: int) -> float:
    setting = [
        "--temperature",
        temperature,
        "--batch",
        batch,
        "--threads",
        args.threads,
        "--seconds",
        args.seconds,
    ]
    line = product.run(
        "decode", "--model", args.model, "--latents", records, "--device", args.device, *setting
    )[0]
    return float(json.loads(line)["tokens_per_second"])


def compare(args: argparse.Namespace, records: Path, latents: Floats, temperature: float) -> None:
    model, on_cpu = ModelFile.read(args.model), args.device == "cpu"
    peers = cpu_peers(model, temperature, args.threads) if on_cpu else {}
    rates: dict[str, float] = {}
    for batch in args.batch:
        if not on_cpu:
            stepper = TorchStepper(model, torch.float16, temperature, args.device)
            peers, rates = {"PyTorch fp16, CUDA graph": GraphDecoder(stepper, latents[:batch])}, {}
        ours, sizes = 0.0, {batch, min(batch, PIECE) if on_cpu else batch}
        # Rounds alternate, and everyone keeps their best, so that a busy moment counts against nobody.
        for round_number in range(args.rounds):
            ours = max(ours, our_rate(args, records, temperature, batch))
            for (name, decoder), size in itertools.product(peers.items(), sizes):
                if (round_number == 0 and batch <= PIECE) or HOPELESS * rates.get(name, 0) >= max(
                    rates.values(), default=0
                ):
                    rates[name] = max(rates.get(name, 0), rate(decoder, latents, size, args.seconds))
        mode = f"temperature {temperature}" if temperature else "greedy"
        others = ", ".join(f"{name} {value:,.0f}" for name, value in rates.items())
        print(
            f"{mode}, batch {batch}: syngraft {ours:,.0f} = {ours / max(rates.values()):.2f}x ({others})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=product.SHIPPED)
    parser.add_argument("--trees", type=Path, help="sentences to encode; by default, the model's own samples")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32, 1024], help="in rising order")
    parser.add_argument("--temperature", type=float, nargs="+", default=[0, 1], help="0 is greedy")
    parser.add_argument("--seconds", type=float, default=0.6)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    count = max(4096, *args.batch)
    sample = ["sample", "-n", count, "--seed", 1, "--tokenized", "--model", args.model]
    sentences = trees.texts(args.trees)[:count] if args.trees else product.run("syngraft", *sample)
    records, latents = product.encode(args.model, sentences)
    print(f"tokens a second: {args.model.name}, {args.device}, {args.threads} threads")
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        path = Path(folder, "latents.jsonl")
        path.write_text("\n".join(records))
        for temperature in args.temperature:
            compare(args, path, latents, temperature)


if __name__ == "__main__":
    main()
