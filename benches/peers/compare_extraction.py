"""Extracts and scores a hierarchical grammar with Moses and with syngraft: CPU time and peak disk."""

import argparse
import re
import shutil
from collections import Counter
from pathlib import Path

import product
from usage import Corpus, measure


def write_word_tables(corpus: Corpus, f2e: Path, e2f: Path) -> None:
    """The tables that Moses's training script makes. Their cost is not counted against it."""
    counts = Counter[tuple[str, str]]()
    files = (corpus[f"train.{name}"].read_text().splitlines() for name in ("de", "en", "align"))
    for source_line, target_line, link_line in zip(*files, strict=True):
        source, target = source_line.split(" "), target_line.split(" ")
        links = [tuple(map(int, link.split("-"))) for link in link_line.split()]
        counts.update((source[i], target[j]) for i, j in links)
        counts.update((source[i], "NULL") for i in set(range(len(source))) - {i for i, _ in links})
        counts.update(("NULL", target[j]) for j in set(range(len(target))) - {j for _, j in links})
    for path, given in ((f2e, 0), (e2f, 1)):
        totals = Counter[str]()
        for pair, count in counts.items():
            totals[pair[given]] += count
        lines = (
            f"{pair[1 - given]} {pair[given]} {count / totals[pair[given]]:.7f}\n"
            for pair, count in counts.items()
        )
        path.write_text("".join(lines))


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def run_moses(programs: Path, corpus: Corpus, work: Path) -> tuple[int, float, int]:
    """Rules, CPU seconds and peak bytes. Nothing is compressed, and each file goes as soon as it can."""
    f2e, e2f = corpus.work / "lex.f2e", corpus.work / "lex.e2f"
    write_word_tables(corpus, f2e, e2f)
    work.mkdir()
    direct, inverse, half, other, table = (
        work / name for name in ("rules", "rules.inv", "half", "other", "table")
    )
    sort: list[object] = ["sort", "--parallel=1", "-S", "2G", "-T", work, "-o"]
    pairs = [corpus[f"train.{name}"] for name in ("en", "de", "align")]
    steps: list[tuple[list[object], list[Path]]] = [
        ([programs / "extract-rules", *pairs, direct], []),
        ([*sort, direct, direct], []),
        ([programs / "score", direct, f2e, half, "--Hierarchical", "--GoodTuring"], [direct]),
        ([*sort, inverse, inverse], []),
        ([programs / "score", inverse, e2f, other, "--Hierarchical", "--Inverse"], [inverse]),
        ([*sort, other, other], []),
        ([programs / "consolidate", half, other, table, "--Hierarchical", "--GoodTuring", f"{half}.coc"], []),
    ]
    seconds, peak = 0.0, 0
    for command, finished in steps:
        seconds += measure(*command).cpu_seconds
        peak = max(peak, folder_bytes(work))
        for file in finished:
            file.unlink()
    rules = int(measure("wc", "-l", stdin=table).out)
    shutil.rmtree(work)
    return rules, seconds, peak


def run_syngraft(corpus: Corpus, work: Path) -> tuple[int, float, int]:
    ran = measure(
        product.program("syngraft"), *corpus.extraction(), "--grammar", "hiero", "--threads", 1, "--out", work
    )
    summary = re.search(r"(\d+) kept, (\d+) MB of scratch", ran.err)
    assert summary, ran.err
    peak = folder_bytes(work) + (int(summary[2]) << 20)
    shutil.rmtree(work)
    return int(summary[1]), ran.cpu_seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moses", type=Path, required=True, help="the folder of Moses's programs")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the corpus")
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder with 12 GB free")
    args = parser.parse_args()

    corpus = Corpus(args.data, args.work)
    theirs = run_moses(args.moses, corpus, args.work / "moses-extraction")
    ours = run_syngraft(corpus, args.work / "extraction")
    for name, (rules, seconds, peak) in (("Moses", theirs), ("syngraft", ours)):
        print(f"{name}: {rules:,} rules, {seconds:.1f} CPU seconds, {peak / 1e9:.2f} GB of disk at the peak")
    print(f"{theirs[1] / ours[1]:.1f} times faster, with 1/{theirs[2] / ours[2]:.1f} of the disk")


if __name__ == "__main__":
    main()
