"""Preparing a corpus from its source, once: the result is cached by content."""

import hashlib
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from .....shared.cache import build_cached_directory
from .....shared.errors import InputError
from .....shared.scenario.config import SOURCE_KEYS, CorpusConfig
from ...labels import encode_labels, index_classes
from ..tokens.tokenizer import Lexicon, Tokenizer
from . import corpus
from .filtering import collect_sentences, describe_skipped
from .sources import get_sources, locate_files

MIN_SENTENCES = 40
_RECIPE = 3  # Raise this when the same source and keys would give another corpus.


def prepare_corpus(config: CorpusConfig) -> Path:
    """Return the directory of the prepared corpus."""
    settings = config.model_dump_json(exclude=set(SOURCE_KEYS))
    digest = hashlib.sha256(f"{_RECIPE}{settings}".encode())
    for key, source in get_sources(config).items():
        digest.update(key.encode())
        paths, skipped = locate_files(source, config)
        digest.update(json.dumps(skipped).encode())
        for path in paths:
            with path.open("rb") as stream:
                content = hashlib.file_digest(stream, "sha256").digest()
            digest.update("".join(path.suffixes[-2:]).encode(errors="replace") + content)
    return build_cached_directory(
        f"corpus-{digest.hexdigest()[:24]}",
        build=lambda draft: _build_corpus(draft, config),
        is_damaged=lambda directory: bool(corpus.find_damaged_file(directory, config)),
    )


def _build_corpus(directory: Path, config: CorpusConfig) -> None:
    labels: dict[str, list[str | None]] = {}
    named = {
        split: _read_named_split(config, split, source, labels)
        for split, source in (("test", config.test_source), ("benchmark", config.benchmark_source))
        if source
    }
    kept, dropped, _, skipped, source_labels = collect_sentences(config, config.source, **named)
    labels |= source_labels
    if len(kept) < MIN_SENTENCES:
        raise InputError(
            f"corpus.source: {config.source} has {len(kept)} distinct sentences of "
            f"{config.min_words} to {config.max_words} words, "
            f"and a run needs at least {MIN_SENTENCES}"
        )
    # The split ignores the run's seed, so that all seeds are scored on the same sentences.
    order = np.random.default_rng(0).permutation(len(kept))
    tests = 0 if config.test_source else min(config.test_sentences, len(kept) // 10)
    held = tests + min(config.validation_sentences, len(kept) // 20)
    training_texts = [kept[row] for row in np.sort(order[held:]).tolist()]
    lexicon = Lexicon.index_sentences(training_texts)
    tokenizer = Tokenizer.train_model(lexicon, config)
    buckets = tokenizer.build_frames(lexicon)
    training = {str(n): bucket.tokens for n, bucket in buckets.items()}
    drawn = {"test": order[:tests], "validation": order[tests:held]}
    splits = {split: [kept[row] for row in rows] for split, rows in drawn.items()} | named
    held_out = {split: _filter_by_frame_size(texts, tokenizer) for split, texts in splits.items()}
    sizes = {split: len(texts) for split, texts in held_out.items()}
    sizes["training"] = sum(map(len, training.values()))
    if not all(sizes.values()):
        raise InputError(
            f"corpus.frame_tokens: too few sentences fit in {tokenizer.longest_frame} tokens"
        )
    dropped["too_many_tokens"] = len(kept) + sum(map(len, named.values())) - sum(sizes.values())
    counts = corpus.count_tokens(training.values(), len(tokenizer))

    classes = {}
    if config.attributes:
        rows = [labels[training_texts[row]] for bucket in buckets.values() for row in bucket.rows]
        classes = index_classes(
            "corpus.attributes",
            config.attributes,
            rows,
            [labels[text] for text in held_out["test"]],
        )
        held_out_rows = [labels[text] for texts in held_out.values() for text in texts]
        training["labels"] = encode_labels(rows, classes)
        training["held_out_labels"] = encode_labels(held_out_rows, classes)
    (directory / corpus.TOKENIZER).write_bytes(tokenizer.model)
    (directory / corpus.HELD_OUT).write_text(json.dumps(held_out))
    save_file({**training, "counts": counts}, directory / corpus.TRAINING)
    content = hashlib.sha256()
    for name in (corpus.HELD_OUT, corpus.TRAINING):
        content.update((directory / name).read_bytes())
    summary = {
        "sentences": sum(sizes.values()),
        **sizes,
        "dropped": dict(sorted((+dropped).items())),
        "skipped": describe_skipped(skipped),
        "vocabulary": len(tokenizer),
        "attributes": classes,
        "hash": content.hexdigest(),
    }
    (directory / corpus.SUMMARY).write_text(json.dumps(summary, indent=2))


def _read_named_split(
    config: CorpusConfig, split: str, source: str, labels: dict[str, list[str | None]]
) -> list[str]:
    """Return the split's sentences, and add their attributes to `labels`."""
    if not (filtered := collect_sentences(config, source)).kept:
        raise InputError(f"corpus.{split}_source: {source} has no usable sentences")
    labels |= filtered.labels
    return filtered.kept


def _filter_by_frame_size(texts: list[str], tokenizer: Tokenizer) -> list[str]:
    buckets = tokenizer.build_frames(Lexicon.index_sentences(texts)).values()
    return [texts[row] for row in sorted(row for bucket in buckets for row in bucket.rows)]
