"""Finds and runs syngraft's own programs."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from model_file import Floats

ROOT = Path(__file__).resolve().parents[2]
SHIPPED = ROOT / "weights" / "snli.safetensors"


@cache
def program(name: str) -> Path:
    """`syngraft`, or the `decode` benchmark: from the folder in SYNGRAFT_BIN, or else built by cargo."""
    if folder := os.environ.get("SYNGRAFT_BIN"):
        return Path(folder, name)
    target = ["--bin" if name == "syngraft" else "--bench", name]
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *target]
    built = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    messages = map(json.loads, built.splitlines())
    return next(
        Path(each["executable"])
        for each in messages
        if each.get("executable") and each["target"]["name"] == name
    )


def run(name: str, *arguments: object, lines: list[str] | None = None) -> list[str]:
    command = [str(each) for each in (program(name), *arguments)]
    text = "".join(f"{line}\n" for line in lines or [])
    return subprocess.run(
        command, input=text, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()


def encode(model: Path, sentences: list[str]) -> tuple[list[str], Floats]:
    """Records for `decode`, without the unknown words that peers cannot put back, and their numbers."""
    records = [
        json.loads(line)
        for line in run("syngraft", "encode", "--tokenized", "--model", model, lines=sentences)
    ]
    latents = np.array([record["meaning"] + record["syntax"] for record in records], dtype=np.float32)
    return [json.dumps(record | {"unknown": []}) for record in records], latents
