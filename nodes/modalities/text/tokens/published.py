"""A system's own tokenizer: reading it from a file or the hub, and using the run's copy."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import override

import numpy as np
import sentencepiece
import tokenizers

from .....shared.errors import InputError
from .....shared.extras import limit_hub_timeouts
from .....shared.scenario.config import CorpusConfig
from ...base import Bucket
from .tokenizer import Lexicon, Tokenizer
from .word_list import MAX_WORDS, WordList, find_special_tokens, read_words
from .words import Normaliser

_MAX_FILE_BYTES = 64 << 20


def import_tokenizer(source: str) -> tuple[bytes, str]:
    """Return the contents and suffix of the run's copy of a file, directory or hub name."""
    path = Path(source)
    if not path.is_absolute():
        return _serialize(_download_tokenizer(source), source)
    path = path / "tokenizer.json" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB")
    if path.suffix.lower() == ".txt":
        return import_vocabulary(path)
    try:
        if path.suffix.lower() == ".json":
            return _serialize(tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig")), path)
        size = len(sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes()))
    except InputError:
        raise
    except Exception as error:  # Both libraries raise the base class.
        raise InputError(
            f"{path} is neither a tokenizer.json nor a SentencePiece model ({error}); "
            "give a list of whole words as `vocabulary`"
        ) from None
    _require_size(size, path)
    return path.read_bytes(), "model"


def import_vocabulary(path: Path) -> tuple[bytes, str]:
    """Return the contents and suffix of the run's copy of a word list, or of BERT's `vocab.txt`."""
    words = read_words(path)
    if not ("[UNK]" in words and any(word.startswith("##") and word.strip("#") for word in words)):
        return json.dumps(words).encode(), "json"
    is_uncased = all(word == word.lower() or word.startswith("[") for word in words)
    tokenizer = tokenizers.BertWordPieceTokenizer(
        {word: index for index, word in enumerate(words)}, lowercase=is_uncased
    )
    return _serialize(tokenizers.Tokenizer.from_str(tokenizer.to_str()), path)


def load_tokenizer(path: Path, config: CorpusConfig) -> Tokenizer:
    """Return the tokenizer in a file that `import_tokenizer` or `import_vocabulary` gave."""
    return parse_tokenizer(path.read_bytes(), path.suffix[1:], config)


def parse_tokenizer(data: bytes, suffix: str, config: CorpusConfig) -> Tokenizer:
    """Return the tokenizer that `import_tokenizer` or `import_vocabulary` described."""
    if suffix == "json":
        return WordList(json.loads(data), config)
    return (_SentencePiece if suffix == "model" else _HuggingFace)(data, config)


def _download_tokenizer(name: str) -> tokenizers.Tokenizer:
    limit_hub_timeouts()
    try:
        return tokenizers.Tokenizer.from_pretrained(name)
    except Exception as error:  # The library raises the base class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"there is no file {name}, and no such tokenizer on the hub: {cause}"
        ) from None


def _serialize(tokenizer: tokenizers.Tokenizer, source: object) -> tuple[bytes, str]:
    _require_size(tokenizer.get_vocab_size(), source)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.to_str().encode(), "tokenizer"


def _require_size(token_count: int, source: object) -> None:
    if token_count > MAX_WORDS:
        raise InputError(f"{source} has {token_count:,} tokens, and the limit is {MAX_WORDS:,}")


class _SubwordTokenizer(Tokenizer):
    """A tokenizer of whole sentences, with no special token added."""

    def __init__(self, pieces: list[str], config: CorpusConfig) -> None:
        self.config = config
        self._normalise = Normaliser(config.lowercase, config.punctuation)
        unknown, end, start = find_special_tokens(pieces)
        if end is None:
            raise InputError("the tokenizer has no token for the end of a sentence, such as </s>")
        self.end = end
        self.start = end if start is None else start
        self.unknown = end if unknown is None else unknown  # Byte-level tokenizers need none.
        # Decoded after a letter, since a text's first space is dropped.
        (letter,) = self._encode_texts(["a"])
        texts = (self._decode_tokens([*letter, token])[1:] for token in range(len(pieces)))
        self.spellings = [
            (text.lower() if config.lowercase else text).replace("\0", "") or " " for text in texts
        ]

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        raise NotImplementedError

    def _decode_tokens(self, tokens: list[int]) -> str:
        raise NotImplementedError

    @override
    def tokenize_words(self, words: list[str]) -> list[list[int]]:
        return self._encode_texts([f" {word}" for word in words])

    @override
    def build_frames(self, lexicon: Lexicon) -> dict[int, Bucket]:
        words = map(lexicon.words.__getitem__, lexicon.indices)
        runs = [np.zeros(0, np.uint16)]
        lengths: list[int] = []
        for counts in itertools.batched(lexicon.lengths.tolist(), 10_000, strict=False):
            encoded = self._encode_texts([" ".join(itertools.islice(words, n)) for n in counts])
            runs.append(np.fromiter(itertools.chain.from_iterable(encoded), np.uint16))
            lengths += map(len, encoded)
        return self._group_by_length(np.concatenate(runs), np.array(lengths, np.int64))

    @override
    def _decode_sentence(self, tokens: Iterable[int]) -> str:
        return self._normalise(
            self._decode_tokens(list(itertools.takewhile(self.end.__ne__, tokens)))
        )


class _HuggingFace(_SubwordTokenizer):
    def __init__(self, data: bytes, config: CorpusConfig) -> None:
        self._backend = tokenizers.Tokenizer.from_buffer(data)
        indices = range(max(self._backend.get_vocab().values()) + 1)
        super().__init__([self._backend.id_to_token(index) or "" for index in indices], config)

    @override
    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        # One by one, since the library's threads do not survive a fork.
        return [self._backend.encode(text, add_special_tokens=False).ids for text in texts]

    @override
    def _decode_tokens(self, tokens: list[int]) -> str:
        return str(self._backend.decode(tokens, skip_special_tokens=True))


class _SentencePiece(_SubwordTokenizer):
    def __init__(self, data: bytes, config: CorpusConfig) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=data)
        super().__init__(self._processor.id_to_piece(list(range(len(self._processor)))), config)

    @override
    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        encoded: list[list[int]] = self._processor.encode(texts, num_threads=1)
        return encoded

    @override
    def _decode_tokens(self, tokens: list[int]) -> str:
        return str(self._processor.decode(tokens))
