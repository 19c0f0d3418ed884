"""Translates the test set with Moses's decoders and with syngraft: one grammar, language model and set of weights."""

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
    """A grammar cut to the test set, as syngraft's model and as the binary table of the fastest Moses that takes it."""

    grammar: str
    corpus: Corpus
    programs: Path
    weights: str
    split: str

    def __post_init__(self) -> None:
        # moses2 has no source labels, and of moses's tables only the on-disk one enforces them.
        self.labelled = self.grammar != "hiero"
        self.peer = "moses" if self.labelled else "moses2"
        self.folder = self.corpus.work / f"{self.grammar}-{self.split}"
        self.input = self.corpus[f"{self.split}.de.xml" if self.labelled else f"{self.split}.de"]

    def prepare(self) -> None:
        corpus, text, binary = self.corpus, self.folder / "table.txt", self.folder / "moses-table"
        arpa, model = corpus["train.en.5gram.arpa"], corpus.work / "lm.kenlm"
        if not model.exists():
            measure(self.programs / "build_binary", arpa, model)
        if not binary.exists():
            # The on-disk table applies its limit by p(e|f), so both sides get a table that is already cut so.
            labels = ["--trees", corpus["train.de.trees"], "--best", TABLE_LIMIT] if self.labelled else ["--best", 100]
            sentences = corpus[f"{self.split}.de.trees"] if self.labelled else self.input
            kept = ["--filter", sentences, "--min-probability", 0.0001]
            outputs = ["--lm", arpa, "--out", self.folder, "--moses-table", text]
            measure(product.program("syngraft"), *corpus.extraction(), "--grammar", self.grammar, *labels, *kept, *outputs)
            measure("sort", "-S", "2G", "-o", text, text)
            if self.labelled:
                measure(self.programs / "CreateOnDiskPt", 1, 1, 4, TABLE_LIMIT, 2, text, binary)
            else:
                measure(self.programs / "CreateProbingPT", "--scfg", "--log-prob", "--input-pt", text, "--output-dir", binary)
            text.unlink()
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
            f"{table} name=TranslationModel0 num-features=4 path={binary} {factors} table-limit={TABLE_LIMIT}\n"
            f"PhraseDictionaryMemory name=TranslationModel1 num-features=1 path={self.folder / 'glue'} {factors}\n"
            f"KENLM name=LM0 factor=0 path={model} order=5",
            "weight": self.weights,
        }
        (self.folder / "moses.ini").write_text("".join(f"[{name}]\n{text}\n\n" for name, text in sections.items()))

    def theirs(self, source: Path | None, *settings: object) -> Usage:
        command = [self.programs / self.peer, "-f", self.folder / "moses.ini", "-v", 0, "-output-hypo-score", "true"]
        return measure(*command, *settings, stdin=source)

    def ours(self, source: Path | None, *settings: object) -> Usage:
        model = ["--model", self.folder, "-inputtype", 3 if self.labelled else 0, "-weight-overwrite", self.weights]
        return measure(product.program("syngraft"), "translate", *model, "-n-best-list", "-", 1, *settings, stdin=source)


def compare(system: System, source: Path, *settings: object) -> None:
    """Moses's loading time is taken off its time; ours is left in."""
    theirs, loading, ours = system.theirs(source, *settings), system.theirs(None, *settings), system.ours(source, *settings)
    their_results = [(float(score), words) for score, *words in map(str.split, theirs.out.splitlines())]
    our_results = [(float(fields[-1]), fields[1].split()) for fields in (line.split("|||") for line in ours.out.splitlines())]
    pairs = list(zip(our_results, their_results, strict=True))
    same = [abs(our[0] - their[0]) for our, their in pairs if our[1] == their[1]]
    print(f"{system.grammar}, {len(pairs)} sentences, {' '.join(map(str, settings))}")
    their_seconds = theirs.seconds - loading.seconds
    for name, seconds, usage, results in (
        (system.peer, their_seconds, theirs, their_results),
        ("syngraft", ours.seconds, ours, our_results),
    ):
        score = statistics.mean(score for score, _ in results)
        print(f"  {name}: {len(pairs) / seconds:.1f} sentences a second, mean score {score:.4f}, {usage.megabytes:.0f} MB")
    print(f"  {their_seconds / ours.seconds:.1f} times faster; {len(same)} equal translations,", end=" ")
    print(f"whose scores differ by a median of {statistics.median(same):.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moses", type=Path, required=True, help="the folder of Moses's programs")
    parser.add_argument("--data", type=Path, required=True, help="the folder of the corpus")
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder, which later runs reuse")
    parser.add_argument("--grammar", choices=["hiero", "tree-to-string", "mixed"], required=True)
    parser.add_argument("--weights", type=Path, required=True, help="lines as under [weight] in a moses.ini")
    parser.add_argument("--split", default="test")
    parser.add_argument("--sentences", type=int, help="only the first so many")
    parser.add_argument("--pop-limits", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    system = System(args.grammar, Corpus(args.data, args.work), args.moses, args.weights.read_text(), args.split)
    system.prepare()
    source = system.folder / "input"
    source.write_text("".join(system.input.read_text().splitlines(keepends=True)[: args.sentences]))
    for limit in args.pop_limits:
        compare(system, source, "-cube-pruning-pop-limit", limit, "-threads", args.threads)


if __name__ == "__main__":
    main()
