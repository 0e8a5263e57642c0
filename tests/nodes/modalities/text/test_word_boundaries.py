"""Text whose word boundaries are hyphenated, invisible, tokenised or absent."""

import gc
import warnings

import pytest
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from deepssc.launch import api
from deepssc.nodes.modalities.text.data.filtering import collect_sentences
from deepssc.nodes.modalities.text.data.transcripts import read_transcripts
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.config import CorpusConfig

LAO_WORDS = ["ຂ້ອຍ", "ມັກ", "ກິນ", "ເຂົ້າ", "ໜຽວ", "ຫຼາຍ"]


def gather_sentences(directory, text, layout):
    (directory / "text.txt").write_text(text, newline="")
    return collect_sentences(
        CorpusConfig(layout=layout, min_words=1), str(directory / "text.txt")
    ).kept


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The har\u00ad\r\n  bour is closed.", "the harbour is closed"),
        ("An extra-\nordi\u2010\nnary tide.", "an extraordinary tide"),
        ("THE HAR-\nBOUR IS CLOSED.", "the harbour is closed"),
        ("A trans-\nAtlantic cable.", "a trans atlantic cable"),
        ("A long-term and long-\nterm plan.", "a long term and long term plan"),
        ("From 1990-\n1995 and then -\nnothing.", "from 1990 1995 and then nothing"),
    ],
)
def test_wrapped_words_are_rejoined(tmp_path, text, expected):
    assert gather_sentences(tmp_path, text, "wrapped") == [expected]


def test_only_a_soft_hyphen_joins_lines_that_are_sentences(tmp_path):
    text = "The har\u00ad\nbour is closed\nI was going to-\nnever mind\n"
    expected = ["the harbour is closed", "i was going to", "never mind"]
    assert gather_sentences(tmp_path, text, "lines") == expected


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("a\u200bquiet\u200bold town", "a quiet old town"),
        ("\u200b".join(LAO_WORDS), " ".join(LAO_WORDS)),
        ("They can't, won't and DON'T go", "They ca n't , wo n't and DO N'T go"),
        ("She isn’t (yet) gonna leave", "She is n’t -LRB- yet -RRB- gon na leave"),
        ("It isn't Jo's (old) map.", Tokenizer13a()("It isn't Jo's (old) map.")),
        ([["the", "old", "map"]], [("The", "old", "map", "</s>", "x")]),
    ],
)
def test_equal_sentences_score_one(sent, read):
    assert api.score(sent, read)["bleu1"] == 1


@pytest.mark.parametrize("sentences", [[[4, 7]], [None], 3, b"a b", [["a", ["b"]]]])
def test_values_that_are_not_text_are_rejected(sentences):
    with pytest.raises(InputError, match=r"bob\[0\] must be a string or a list of strings"):
        api.score(["a b"], sentences)


def test_unsegmented_text_is_rejected_wherever_it_is_read(tmp_path):
    sentence = "".join(LAO_WORDS)
    with pytest.raises(InputError, match="no spaces between its words"):
        gather_sentences(tmp_path, sentence, "lines")
    with pytest.raises(InputError, match=r"text\.txt has no spaces between its words"):
        read_transcripts([tmp_path / "text.txt"] * 2)
    with pytest.raises(InputError, match="bob has no spaces between its words"):
        api.score(" ".join(LAO_WORDS), sentence)


def test_reading_a_file_leaves_no_stream_open(tmp_path):
    with warnings.catch_warnings(record=True, action="always", category=ResourceWarning) as caught:
        gather_sentences(tmp_path, "One line of text.\n", "auto")
        gc.collect()
    assert not caught
