"""`eval bleu` against sacrebleu and NLTK."""

import json
import random

import pytest
from nltk.translate.bleu_score import corpus_bleu
from sacrebleu.metrics import BLEU

import product

WORDS = ["the", "The", "cat", "sat", "on", "mat", "Ärger", "ärger", "ΟΔΟΣ", "οδος", "isn't", "e-mail", "北京"]
NUMBERS = ["3", "3.5", "1,000", "2-3", "5.", ".5", "7%"]
MARKS = [*".,.,-!?\"'()$/@[]_`{|}~&…", "...", "&quot;", "&amp;lt;", "&apos;", "<skipped>"]
SPACES = [*" " * 12, "", "", "", "  ", "\t", "\xa0", "\x1c"]


def corpus(seed):
    """A hypothesis and up to three references: noisy copies of lines, many of them short or empty."""
    rng = random.Random(seed)
    # Small corpora leave some lengths of n-gram with no match, or with no n-gram.
    size, noise = rng.choice([1, 2, 3, 200]), rng.choice([0.1, 0.5])

    def token():
        return rng.choice(rng.choice([WORDS, WORDS, NUMBERS, MARKS])) + rng.choice(SPACES)

    def copy(line):
        return "".join(each if rng.random() > noise else token() * rng.randrange(3) for each in line)

    lines = [[token() for _ in range(rng.choice([0, 1, 2, 3, 8, 30]))] for _ in range(size)]
    hypothesis, *references = ([copy(line) for line in lines] for _ in range(rng.randint(2, 4)))
    return hypothesis, references


def score(folder, hypothesis, references, *options):
    for number, lines in enumerate(references):
        path = folder / f"reference{number}"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        options += ("--reference", path)
    return json.loads(
        product.run("syngraft", "eval", "bleu", "--format=jsonl", *options, lines=hypothesis)[0]
    )


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ([], {}),
        (["--lowercase", "--smooth=floor"], {"lowercase": True, "smooth_method": "floor"}),
        (["--tokenized", "--smooth=add-k"], {"tokenize": "none", "smooth_method": "add-k"}),
        (["--tokenize=none", "--smooth=none"], {"tokenize": "none", "smooth_method": "none"}),
    ],
)
def test_agrees_with_sacrebleu(tmp_path, options, settings):
    for seed in range(60):
        hypothesis, references = corpus(seed)
        ours = score(tmp_path, hypothesis, references, *options)
        theirs = BLEU(**settings).corpus_score(hypothesis, references)
        assert ours["bleu"] == pytest.approx(theirs.score, abs=1e-9), seed
        assert ours["precisions"] == pytest.approx(theirs.precisions, abs=1e-9), seed
        assert ours["brevity_penalty"] == pytest.approx(theirs.bp, abs=1e-9), seed


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_agrees_with_nltk(tmp_path):
    for seed in range(60):
        hypothesis, references = corpus(seed)
        theirs = corpus_bleu(
            [[line.split() for line in lines] for lines in zip(*references, strict=True)],
            [line.split() for line in hypothesis],
        )
        ours = score(tmp_path, hypothesis, references, "--like=nltk")
        assert ours["bleu"] == pytest.approx(100 * theirs, abs=1e-9), seed
