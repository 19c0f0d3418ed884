"""Scores a model for its card: reconstruction BLEU as NLTK computes it, and the variety of its samples."""

import argparse
from pathlib import Path

from nltk.translate.bleu_score import corpus_bleu

import product
import trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=product.SHIPPED)
    parser.add_argument("--trees", type=Path, required=True)
    args = parser.parse_args()

    shared, inputs = ["--model", args.model, "--tokenized", "--seed", 1], trees.texts(args.trees)
    references = [line.lower().split() for line in inputs]
    for task in ("reconstruct", "paraphrase"):
        outputs = [line.lower().split() for line in product.run("syngraft", task, *shared, lines=inputs)]
        bleu = 100 * corpus_bleu([[each] for each in references], outputs)
        same = sum(output == reference for output, reference in zip(outputs, references, strict=True))
        print(f"{task}: BLEU {bleu:.1f} against the input, {same / len(inputs):.1%} equal to it")
    samples = product.run("syngraft", "sample", "-n", 10_000, *shared)
    print(f"sample: {len(set(samples)) / len(samples):.1%} of {len(samples)} are distinct")


if __name__ == "__main__":
    main()
