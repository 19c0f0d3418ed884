"""Reads files of one bracketed tree a line, as the SNLI and Quora corpora have them."""

import gzip
import re
from dataclasses import dataclass
from pathlib import Path

PLAIN = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"', "`": "'"}


@dataclass
class Sentence:
    words: list[str]
    tags: list[str]
    tree: list[str]


def parse(line: str) -> Sentence:
    sentence, open_labels = Sentence([], [], []), list[str]()
    for tag, word, label in re.findall(r"\((\S+) ([^\s()]+)\)|\(([^\s()]*)|\)", line):
        if word:
            sentence.words.append(PLAIN.get(word, word))
            sentence.tags.append(tag)
        elif label:
            open_labels.append(label)
        sentence.tree.append(tag or label or f"/{open_labels.pop()}")
    sentence.tree = sentence.tree[1:-1]
    return sentence


def read(path: Path) -> list[Sentence]:
    with (
        gzip.open(path, "rt", encoding="utf-8")
        if path.suffix == ".gz"
        else path.open(encoding="utf-8") as file
    ):
        return [parse(line) for line in file]


def texts(path: Path) -> list[str]:
    return [" ".join(sentence.words) for sentence in read(path)]
