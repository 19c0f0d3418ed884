"""Extracts, tunes and tests each kind of grammar, and prints a table of rules and BLEU.

Finished steps are kept in the scratch folder, so a run can be resumed, or split with `--only`.
"""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path

import product
from usage import Corpus, measure

TIGHT = ["--grammar", "mixed", "--preset", "tight"]
PATTERNS = product.ROOT / "examples" / "german-reordering.patterns"
GRAMMARS: dict[str, list[object]] = {
    "hiero": ["--grammar", "hiero"],
    "tree-to-string": ["--grammar", "tree-to-string"],
    "mixed": ["--grammar", "mixed"],
    "mixed-tight": [*TIGHT],
    "shallow-tags": [*TIGHT, "--labels", "chunks"],
    "dumb-labels": [*TIGHT, "--labels", "first-letter"],
    "reordering-labels": [*TIGHT, "--labels", "none", "--patterns", PATTERNS],
}
BASELINE = "hiero"
SEEDS = (1, 2, 3)
SEARCH = ["--cube-pruning-pop-limit", 100]


@dataclass
class Experiment:
    corpus: Corpus
    threads: int

    def run(self, *arguments: object) -> tuple[str, str]:
        ran = measure(product.program("syngraft"), *arguments, "--threads", self.threads)
        return ran.out, ran.err

    def extract(self, name: str) -> list[int]:
        """The rules of the whole corpus, and those that are kept for the dev and test sets."""
        corpus, summary = self.corpus, self.corpus.work / name / "summary"
        if not summary.exists():
            files = ["--trees", corpus["train.de.trees"], "--lm", corpus["train.en.5gram.arpa"]]
            filters = ["--filter", corpus["dev.de.trees"], "--filter", corpus["test.de.trees"]]
            pruning = ["--best", 100, "--min-probability", 0.0001]
            options = [*GRAMMARS[name], *files, *filters, *pruning, "--out", summary.parent]
            summary.write_text(self.run(*corpus.extraction(), *options)[1])
        return [int(count) for count in re.findall(r"(\d+) (?:rules|kept)", summary.read_text())]

    def translate(self, name: str, seed: int) -> Path:
        """The test set's translations, with weights from one tuning."""
        corpus, output = self.corpus, self.corpus.work / name / f"test.{seed}.en"
        if not output.exists():
            model = ["--model", output.parent, *SEARCH]
            dev = ["--source", corpus["dev.de.trees"], "--reference", corpus["dev.en"]]
            weights, log = self.run("tune", *model, *dev, "--seed", seed, "--out", output.with_suffix(".ini"))
            output.with_suffix(".log").write_text(log)
            test = ["--weight-overwrite", weights, "--escaped", corpus["test.de.trees"]]
            output.write_text(self.run("translate", *model, *test)[0])
        return output

    def row(self, name: str) -> list[str]:
        rules, outputs = self.extract(name), [self.translate(name, seed) for seed in SEEDS]
        logs = (output.with_suffix(".log").read_text() for output in outputs)
        dev = sum(max(map(float, re.findall(r"BLEU (\S+)", log))) for log in logs) / len(SEEDS)
        self.extract(BASELINE)
        baselines = [part for seed in SEEDS for part in ("--baseline", self.translate(BASELINE, seed))]
        settings = ["--tokenized", "--format", "jsonl", "--seed", 1, "--reference", self.corpus["test.en"]]
        *runs, test = map(
            json.loads, product.run("syngraft", "eval", "bleu", *settings, *baselines, *outputs)
        )
        each = ", ".join(f"{run['bleu']:.2f}" for run in runs[: len(SEEDS)])
        low, high = test["interval"]
        gain = f"{test['difference']:+.2f} ({low:+.2f} to {high:+.2f}), p = {test['p']:.4f}"
        counts = [f"{count / 1e6:.1f}" for count in rules]
        return [
            name,
            *counts,
            f"{dev:.2f}",
            f"{test['system']:.2f} ({each})",
            gain if name != BASELINE else "",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the corpus")
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder with 5 GB free")
    parser.add_argument("--only", nargs="+", choices=GRAMMARS, default=list(GRAMMARS))
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core")
    args = parser.parse_args()

    experiment = Experiment(Corpus(args.data, args.work), args.threads)
    print(
        "| Grammar | Million rules | Kept | Dev BLEU | Test BLEU | Against hiero |\n|---|---|---|---|---|---|"
    )
    for name in args.only:
        print(f"| {' | '.join(experiment.row(name))} |", flush=True)


if __name__ == "__main__":
    main()
