"""Translates the test set with Moses and with syngraft: one grammar, language model and set of weights."""

import argparse
import statistics
from dataclasses import dataclass
from pathlib import Path

import product
from usage import Corpus, Usage, measure

GLUE = """\
<s> [X] ||| <s> [S] ||| 1 ||| 0-0 ||| 0 ||| |||
[X][S] </s> [X] ||| [X][S] </s> [S] ||| 1 ||| 0-0 1-1 ||| 0 ||| |||
[X][S] [X][X] [X] ||| [X][S] [X][X] [S] ||| 2.718 ||| 0-0 1-1 ||| 0 ||| |||
"""
TABLE_LIMIT = 20


@dataclass
class System:
    """A grammar cut to some sentences, as syngraft's model and as the table of the fastest Moses for it."""

    grammar: str
    preset: str | None
    corpus: Corpus
    programs: Path
    weights: str
    sentences: int

    def __post_init__(self) -> None:
        # moses2 has no source labels, and of moses's tables only the on-disk one enforces them.
        self.labelled = self.grammar != "hiero"
        self.peer = "moses" if self.labelled else "moses2"
        self.name = f"{self.grammar} {self.preset}" if self.preset else self.grammar
        self.folder = self.corpus.work / f"{self.name.replace(' ', '-')}-{self.sentences}"
        self.input = self.corpus.head("test.de.xml" if self.labelled else "test.de", self.sentences)
        line = next(line for line in self.weights.splitlines() if line.startswith("TranslationModel0="))
        self.scores = len(line.split()) - 1

    def build_tables(self, arpa: Path, binary: Path) -> None:
        corpus, text = self.corpus, self.folder / "table.txt"
        rules: list[object] = ["--grammar", self.grammar, *(["--preset", self.preset] if self.preset else [])]
        if self.labelled:
            # The on-disk table applies its limit by p(e|f), so both sides get one that is already cut so.
            rules += ["--trees", corpus["train.de.trees"], "--best", TABLE_LIMIT]
            rules += ["--filter", corpus.head("test.de.trees", self.sentences)]
        else:
            rules += ["--best", 100, "--filter", self.input]
        outputs = ["--min-probability", 0.0001, "--lm", arpa, "--out", self.folder, "--moses-table", text]
        measure(product.program("syngraft"), *corpus.extraction(), *rules, *outputs)
        measure("sort", "-S", "2G", "-o", text, text)
        if self.labelled:
            measure(self.programs / "CreateOnDiskPt", 1, 1, self.scores, TABLE_LIMIT, 2, text, binary)
        else:
            files = ["--input-pt", text, "--output-dir", binary]
            measure(self.programs / "CreateProbingPT", "--scfg", "--log-prob", *files)
        text.unlink()

    def prepare(self) -> None:
        arpa, model = self.corpus["train.en.5gram.arpa"], self.corpus.work / "lm.kenlm"
        if not model.exists():
            measure(self.programs / "build_binary", arpa, model)
        if not (binary := self.folder / "moses-table").exists():
            self.build_tables(arpa, binary)
        (self.folder / "glue").write_text(GLUE)
        table = "PhraseDictionaryOnDisk" if self.labelled else "ProbingPT"
        factors = "input-factor=0 output-factor=0"
        sections = {
            "input-factors": "0",
            "mapping": "0 T 0\n1 T 1",
            "search-algorithm": "3",
            "inputtype": "3" if self.labelled else "0",
            "non-terminals": "X",
            "max-chart-span": "20\n1000",
            "feature": "UnknownWordPenalty\nWordPenalty\nPhrasePenalty\n"
            f"{table} name=TranslationModel0 num-features={self.scores} path={binary} "
            f"{factors} table-limit={TABLE_LIMIT}\n"
            f"PhraseDictionaryMemory name=TranslationModel1 num-features=1 "
            f"path={self.folder / 'glue'} {factors}\n"
            f"KENLM name=LM0 factor=0 path={model} order=5",
            "weight": self.weights,
        }
        (self.folder / "moses.ini").write_text(
            "".join(f"[{name}]\n{text}\n\n" for name, text in sections.items())
        )

    def theirs(self, source: Path | None, *settings: object) -> Usage:
        command = [
            self.programs / self.peer,
            "-f",
            self.folder / "moses.ini",
            "-v",
            0,
            "-output-hypo-score",
            "true",
        ]
        return measure(*command, *settings, stdin=source)

    def ours(self, source: Path | None, *settings: object) -> Usage:
        model = [
            "--model",
            self.folder,
            "-inputtype",
            3 if self.labelled else 0,
            "-weight-overwrite",
            self.weights,
        ]
        return measure(
            product.program("syngraft"), "translate", *model, "-n-best-list", "-", 1, *settings, stdin=source
        )


def compare(system: System, source: Path, *settings: object) -> None:
    """Moses's loading time is taken off its time; ours is left in."""
    theirs, loading, ours = (
        system.theirs(source, *settings),
        system.theirs(None, *settings),
        system.ours(source, *settings),
    )
    their_results = [(float(score), words) for score, *words in map(str.split, theirs.out.splitlines())]
    our_results = [
        (float(fields[-1]), fields[1].split())
        for fields in (line.split("|||") for line in ours.out.splitlines())
    ]
    pairs = list(zip(our_results, their_results, strict=True))
    same = [abs(our[0] - their[0]) for our, their in pairs if our[1] == their[1]]
    print(f"{system.name}, {len(pairs)} sentences, {' '.join(map(str, settings))}")
    their_seconds = theirs.seconds - loading.seconds
    for name, seconds, usage, results in (
        (system.peer, their_seconds, theirs, their_results),
        ("syngraft", ours.seconds, ours, our_results),
    ):
        rate, score = len(pairs) / seconds, statistics.mean(score for score, _ in results)
        print(f"  {name}: {rate:.2f} sentences a second, mean score {score:.4f}, {usage.megabytes:.0f} MB")
    print(f"  {their_seconds / ours.seconds:.1f} times faster; {len(same)} equal translations,", end=" ")
    print(f"whose scores differ by a median of {statistics.median(same):.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moses", type=Path, required=True, help="the folder of Moses's programs")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the corpus")
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder, which later runs reuse")
    parser.add_argument("--grammar", choices=["hiero", "tree-to-string", "mixed"], required=True)
    parser.add_argument("--weights", type=Path, required=True, help="lines as under [weight] in a moses.ini")
    parser.add_argument("--preset", help="of a mixed grammar")
    parser.add_argument("--sentences", type=int, default=1000, help="only the first so many")
    parser.add_argument("--pop-limits", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    corpus, weights = Corpus(args.data, args.work), args.weights.read_text()
    system = System(args.grammar, args.preset, corpus, args.moses, weights, args.sentences)
    system.prepare()
    for limit in args.pop_limits:
        compare(system, system.input, "-cube-pruning-pop-limit", limit, "-threads", args.threads)


if __name__ == "__main__":
    main()
