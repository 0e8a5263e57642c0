"""From a source's files to its distinct, usable sentences."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .....shared.errors import InputError
from .....shared.line_reader import sample_lines
from .....shared.scenario.config import CorpusConfig
from .....shared.table_reader import iter_delimited_cells, iter_json_cells
from ...labels import normalise_label
from ..formats import TABLES, detect_column_separator, get_format_suffix, require_plain_text
from ..tokens.words import UNKNOWN, Normaliser, extract_letters, require_word_boundaries
from .archives import iter_documents
from .sentences import iter_sentences, split_passage
from .sources import locate_files

_SAMPLE_SENTENCES = 2000


class FilteredSentences(NamedTuple):
    """A source's usable sentences, with counts of what was dropped."""

    kept: list[str]
    dropped: Counter[str]
    """How many others there were, by reason."""
    examples: dict[str, str]
    skipped: dict[str, str]
    """Why each file of a directory or archive that was not read was left out."""
    labels: dict[str, list[str | None]]
    """Each kept sentence's attributes, if any are configured."""


def collect_sentences(
    config: CorpusConfig, source: str, test: Collection[str] = (), benchmark: Collection[str] = ()
) -> FilteredSentences:
    """Leave out the `test` sentences, and those with the letters of one in `benchmark`."""
    test = set(test)
    benchmark = set(map(extract_letters, benchmark))
    normalise = Normaliser(config.lowercase, config.punctuation)
    kept: dict[str, None] = {}
    dropped: Counter[str] = Counter()
    examples: dict[str, str] = {}
    skipped: dict[str, str] = {}
    labels: dict[str, list[str | None]] = {}
    records = _iter_raw_sentences(config, source, skipped)
    sample = list(itertools.islice(records, _SAMPLE_SENTENCES))
    require_word_boundaries(source, [raw for raw, _ in sample])
    for raw, cells in itertools.chain(sample, records):
        if not (sentence := normalise(raw)):
            continue
        words = sentence.count(" ") + 1
        if UNKNOWN in raw:
            reason = "unknown_word"
            sentence = " ".join(raw.split())
        elif words < config.min_words:
            reason = "too_short"
        elif words > config.max_words:
            reason = "too_long"
        elif sentence in kept:
            reason = "duplicate"
        elif sentence in test:
            reason = "in_test_source"
        elif benchmark and extract_letters(sentence) in benchmark:
            reason = "in_benchmark_source"
        else:
            kept[sentence] = None
            if cells:
                labels[sentence] = list(map(normalise_label, cells))
            continue
        dropped[reason] += 1
        examples.setdefault(reason, sentence[:300])
    return FilteredSentences(list(kept), dropped, examples, skipped, labels)


def describe_skipped(skipped: dict[str, str]) -> list[str]:
    """Return a line for each reason."""
    by_reason = defaultdict(list)
    for name, reason in skipped.items():
        by_reason[reason].append(name)
    return [
        f"Skipped {', '.join(names[:5])}"
        + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
        + f": {reason}"
        for reason, names in by_reason.items()
    ]


def _iter_raw_sentences(
    config: CorpusConfig, source: str, skipped: dict[str, str]
) -> Iterator[tuple[str, Sequence[object]]]:
    paths, others = locate_files(source, config)
    skipped |= others
    for path in paths:
        for name, lines in iter_documents(path, config, skipped):
            yield from _iter_document_sentences(name, lines, config)


def _iter_document_sentences(
    name: str, lines: Iterator[str], config: CorpusConfig
) -> Iterator[tuple[str, Sequence[object]]]:
    require_plain_text(name, [])  # By its name first, since a binary format has no lines.
    sample, lines = sample_lines(lines)
    if get_format_suffix(name) in (".jsonl", ".ndjson"):
        cells = iter_json_cells(name, lines, config.column, config.attributes)
    elif get_format_suffix(name) in TABLES:
        cells = iter_delimited_cells(name, sample, lines, config.column, config.attributes)
    elif separator := detect_column_separator(sample):
        if config.column is None:
            raise InputError(
                f"{name} has several columns, divided by {separator!r}; "
                "set corpus.column to the number of the one to read, from 1"
            )
        tabbed = (line.replace(separator, "\t") for line in lines)
        cells = iter_delimited_cells(name, *sample_lines(tabbed), config.column, config.attributes)
    else:
        require_plain_text(name, sample)
        if config.attributes:
            raise InputError(f"corpus.attributes names columns, and {name} is not a table")
        yield from zip(iter_sentences(sample, lines, config), itertools.repeat(()))
        return
    for cell, labels in cells:
        for sentence in split_passage(cell.replace("\n", " "), config.language):
            yield sentence, labels
