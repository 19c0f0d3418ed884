"""What a command costs, and the parallel corpus that the translation benchmarks read."""

import gzip
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    megabytes: float
    out: str
    err: str


def measure(*command: object, stdin: Path | None = None) -> Usage:
    with tempfile.NamedTemporaryFile("r") as report, open(stdin or os.devnull) as source:
        # GNU time, since a child of this process would count this process's memory too.
        timed = ["/usr/bin/time", "-o", report.name, "-f", "%U %S %M", *map(str, command)]
        start = time.perf_counter()
        ran = subprocess.run(
            timed, stdin=source, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}
        )
        seconds = time.perf_counter() - start
        if ran.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{ran.stderr[-2000:]}")
        user, system, kilobytes = map(float, report.read().split())
    return Usage(seconds, user + system, kilobytes * 1024 / 1e6, ran.stdout, ran.stderr)


@dataclass
class Corpus:
    """A folder of `train`, `dev` and `test` files such as `train.de.gz`, unpacked into `work` at need."""

    folder: Path
    work: Path

    def __getitem__(self, name: str) -> Path:
        plain = self.work / name
        if not plain.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            plain.write_bytes(gzip.decompress((self.folder / f"{name}.gz").read_bytes()))
        return plain

    def head(self, name: str, lines: int) -> Path:
        first = self.work / f"{name}.{lines}"
        first.write_text("".join(self[name].read_text().splitlines(keepends=True)[:lines]))
        return first

    def extraction(self) -> list[object]:
        """The start of a command that extracts from the training files."""
        return [
            "extract",
            "--source",
            self["train.de"],
            "--target",
            self["train.en"],
            "--align",
            self["train.align"],
        ]
