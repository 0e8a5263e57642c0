"""What a network knows of the tokens."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, override

import numpy as np

from ...shared.arrays import Array, Arrays
from ...shared.errors import RunError
from .schema import ImageSchema, SampleSchema

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Vocabulary(SampleSchema):
    """The schema of samples that are tokens. The arrays are [vocabulary]."""

    counts: Array
    """Each token's frequency in the training text."""
    starts_word: Array
    ends_word: Array
    """How often the next token starts a word."""
    pairs: Array | None = None
    """[2, n] as `Corpus.pairs`, for a receiver with a demapper."""
    spelling_bytes: Array | None = None
    """`spellings` in UTF-8, with NUL between them."""
    unknown: int = 0
    end: int = 1
    start: int = 1

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def spellings(self) -> list[str]:
        """Each token's text, with a space first if it starts a word."""
        assert self.spelling_bytes is not None
        return self.spelling_bytes.tobytes().decode().split("\0")

    @override
    def build_loss_mask(self, samples: Tensor) -> Tensor:
        return build_token_mask(samples, self.end)

    @override
    def format_sample(self, sample: Array) -> str:
        tokens = takewhile(self.end.__ne__, sample.tolist())
        return "".join(self.spellings[token] for token in tokens if token < len(self)).strip()


def build_token_mask(tokens: Tensor, end: int) -> Tensor:
    """Return [batch, length]: 1 up to and including the first `end` token, and 0 after it."""
    ends = tokens == end
    return (ends.cumsum(1) <= ends).float()


def serialize_schema(schema: SampleSchema) -> Arrays:
    """Return the arrays that carry `schema` in a message. Each integer has rank 0."""
    values = vars(schema).items()
    return {name: np.asarray(v) for name, v in values if isinstance(v, np.ndarray | int)}


def deserialize_schema(arrays: Arrays) -> SampleSchema:
    """Return the schema that `serialize_schema` gave `arrays` for."""
    values: dict[str, Any] = {name: a if a.ndim else a.item() for name, a in arrays.items()}
    if "mean_tile" in values:
        return ImageSchema(**values)
    return Vocabulary(**values) if "counts" in values else SampleSchema(**values)


def require_vocabulary(schema: SampleSchema) -> Vocabulary:
    """Return `schema`, or raise RunError if its samples are not tokens."""
    if not isinstance(schema, Vocabulary):
        raise RunError(
            "the samples are not text: there is no vocabulary, and a decoder is a Reader"
        )
    return schema
