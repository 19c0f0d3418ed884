"""The decoding loop that the CPU peers share."""

from typing import Generic, Protocol, TypeVar

import numpy as np

from model_file import END, MAX_WORDS, Floats, Numbers

State = TypeVar("State")
# The peers pick a block of words and then a word in it, since a plain sum or maximum is far faster than
# a running sum or an argmax.
BLOCK = 128


class Stepper(Protocol, Generic[State]):
    def start(self, latents: Floats) -> State: ...

    def step(self, state: State, words: Numbers) -> tuple[State, Numbers]: ...

    def keep(self, state: State, rows: Numbers) -> State: ...


def decode(stepper: Stepper[State], latents: Floats) -> Numbers:
    """Rows of words, padded with END. A sentence leaves the batch as it ends, so no step is wasted."""
    state, rows = stepper.start(latents), np.arange(len(latents))
    words = np.full(len(latents), END, dtype=np.int64)
    output = np.full((len(latents), MAX_WORDS), END, dtype=np.int64)
    for position in range(MAX_WORDS):
        state, words = stepper.step(state, words)
        output[rows, position] = words
        if not words.all():
            going = words.nonzero()[0]
            if len(going) == 0:
                break
            state, rows, words = stepper.keep(state, going), rows[going], words[going]
    return output
