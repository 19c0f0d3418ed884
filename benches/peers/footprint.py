"""Measures the command line: time to the first sentence, peak memory, and lines a second."""

import argparse
import itertools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import product
import trees


def first_sentence_seconds(command: list[str], line: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, input=line.encode(), stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=product.SHIPPED)
    parser.add_argument("--trees", type=Path, required=True)
    parser.add_argument("--threads", default="0")
    parser.add_argument("--lines", type=int, nargs="+", default=[1000, 1_000_000])
    args = parser.parse_args()

    sentences = trees.texts(args.trees)
    command = [
        str(product.program("syngraft")),
        "paraphrase",
        "--model",
        str(args.model),
        "--threads",
        args.threads,
        "--seed",
        "1",
    ]
    median = statistics.median(first_sentence_seconds(command, line) for line in sentences[:100])
    print(f"one line, from start to exit: {1000 * median:.1f} ms")
    print(f"the model file: {args.model.stat().st_size / 1e6:.1f} MB")
    for count in args.lines:
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(f"{line}\n" for line in itertools.islice(itertools.cycle(sentences), count))
            file.flush()
            # GNU time, since a child of this process would count this process's memory too.
            timed = ["/usr/bin/time", "-f", "%e %M", *command, file.name]
            report = subprocess.run(
                timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
            )
        seconds, kilobytes = map(float, report.stderr.split()[-2:])
        print(
            f"{count:,} lines: {count / seconds:,.0f} a second, {kilobytes * 1024 / 1e6:.1f} MB at the peak"
        )


if __name__ == "__main__":
    main()
