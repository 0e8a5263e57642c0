"""The blind guesses for a corpus. Finding them all takes seconds, so they are cached on disk."""

import hashlib
import json
from contextlib import suppress
from importlib.metadata import version

from .....shared.arrays import Array
from .....shared.cache import get_cache_directory
from .....shared.errors import RunError
from .....shared.runs.storage import write_atomically
from ..metrics.blind import find_trigram_guess, find_word_guess
from ..tokens.tokenizer import Tokenizer


def compute_blind_guesses(tokenizer: Tokenizer, frames: Array) -> tuple[str, str]:
    """Return the best constant guesses at `frames` [n, length]: for BLEU-1, and for BLEU-3."""
    inputs = version("deepssc"), "\0".join(tokenizer.spellings), tokenizer.end, frames.shape
    digest = hashlib.sha256(repr(inputs).encode() + frames.tobytes()).hexdigest()
    path = get_cache_directory() / "guesses" / f"{digest}.json"
    with suppress(OSError, ValueError):
        for_words, for_trigrams = json.loads(path.read_bytes())
        return for_words, for_trigrams
    sentences = tokenizer.decode(frames)
    guesses = find_word_guess(sentences), find_trigram_guess(sentences)
    with suppress(OSError, RunError):  # A cache that cannot be written costs only time.
        write_atomically(path, json.dumps(guesses).encode())
    return guesses
