"""The text modality's metrics and dataset."""

from typing import override

from ....shared.errors import InputError
from ....shared.scenario.config import CorpusConfig
from ....shared.statistics.metric import Metric
from ..base import DataSource, Modality
from .data.corpus import Corpus, find_damaged_file
from .data.stream_corpus import StreamCorpus
from .tokens.published import load_tokenizer

BLEU1 = Metric(
    name="bleu1",
    label="BLEU-1",
    leak_margin=0.02,  # What a better model of the language can gain with no signal.
    decode_margin=0.1,
    bounds=(0, 1),
    complete_threshold=0.9,
    subject="words",
)
BLEU3 = BLEU1.model_copy(
    update={"name": "bleu3", "label": "BLEU-3", "complete_threshold": None, "subject": "3-grams"}
)


class TextModality(Modality):
    """Sentences from a corpus, scored by BLEU."""

    metrics = (BLEU1, BLEU3)
    unit = "word"

    @override
    def load_dataset(self, source: DataSource) -> Corpus:
        assert isinstance(source.config, CorpusConfig)
        if damaged := find_damaged_file(source.directory, source.config):
            raise InputError(
                f"{damaged} is damaged; `deepssc resume` restores it if the run's text is unchanged"
            )
        tokenizer = load_tokenizer(source.vocabulary, source.config) if source.vocabulary else None
        kind = StreamCorpus if source.is_stream else Corpus
        corpus = kind(source.directory, source.config, tokenizer)
        if source.frame_tokens:
            corpus.pad_frames(source.frame_tokens)
        return corpus
