import bz2
import gzip
import lzma
import shutil
import textwrap
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepssc.nodes.modalities.text.data.corpus import Corpus, read_summary
from deepssc.nodes.modalities.text.data.filtering import collect_sentences
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.nodes.modalities.text.data.transcripts import read_transcripts
from deepssc.nodes.modalities.text.tokens.tokenizer import END_TOKEN, Lexicon
from deepssc.nodes.modalities.text.tokens.words import Normaliser
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.config import CorpusConfig

TEXT = "The café is open today.\nWe voted, and then we left. Mr. Smith stayed behind!\nToo short.\n"
KEPT = ["the café is open today", "we voted and then we left", "mr smith stayed behind"]
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "capitals": lambda text: text.upper().encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


def read_sentences(path, **keys):
    return collect_sentences(CorpusConfig(**keys), str(path))[:2]


def build_corpus(path, **keys):
    keys = CorpusConfig(source=str(path), **keys)
    return Corpus(prepare_corpus(keys), keys)


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    (tmp_path / "a").write_bytes(SAVED[form](TEXT))
    (tmp_path / "clean").write_text(TEXT)
    assert read_sentences(tmp_path / "a") == (KEPT, {"too_short": 1})
    clean, saved = read_transcripts([tmp_path / "clean", tmp_path / "a"])
    assert saved == clean


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_name_the_file_and_the_fix(tmp_path, encoding):
    for text in (TEXT, TEXT.replace("é", "e") if "16" in encoding else TEXT):
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        with pytest.raises(InputError, match=r"a\.txt is not UTF-8 text; save it again as UTF-8"):
            read_sentences(tmp_path / "a.txt")


@pytest.mark.parametrize("form", ["gz", "bz2", "xz", "zip", "gztar", "folder"])
def test_compressed_files_directories_and_archives(tmp_path, text_file, form):
    source = tmp_path / "texts"
    (source / "inner").mkdir(parents=True)
    shutil.copy(text_file, source / "inner")
    (source / "photo.png").write_bytes(b"\x89PNG\0")
    if module := {"gz": gzip, "bz2": bz2, "xz": lzma}.get(form):
        source = tmp_path / f"a.txt.{form}"
        source.write_bytes(module.compress(text_file.read_bytes()))
    elif form != "folder":
        source = shutil.make_archive(tmp_path / "a", form, source)
    summaries = [
        read_summary(prepare_corpus(CorpusConfig(source=str(s)))) for s in (source, text_file)
    ]
    skipped = [] if module else ["Skipped photo.png: a media file"]
    assert [line.replace("./", "") for line in summaries[0]["skipped"]] == skipped
    assert summaries[0] | {"skipped": []} == summaries[1]


def test_a_damaged_archive_is_named(tmp_path):
    (tmp_path / "a.xz").write_bytes(lzma.compress(TEXT.encode())[:-20])
    with pytest.raises(InputError, match=r"cannot read .*a\.xz"):
        read_sentences(tmp_path / "a.xz")


def test_wrapped_prose_is_rejoined_and_bare_lines_are_not(tmp_path):
    sentences = [f"Speaker {n} {'really ' * (n % 5)}agrees with everyone" for n in range(200)]
    (tmp_path / "wrapped").write_text(textwrap.fill(". ".join(sentences), 60))
    (tmp_path / "bare").write_text("\n".join(sentences))
    expected = ([sentence.lower() for sentence in sentences], {})
    assert read_sentences(tmp_path / "wrapped") == expected
    assert read_sentences(tmp_path / "bare") == expected


def test_scripts_keep_their_marks():
    assert Normaliser()("Ça, c'est Привет: नमस्ते ४२! 你好。") == "ça c est привет नमस्ते ४२ 你 好"
    assert Normaliser(lowercase=False, punctuation=True)("Yes, Sir.") == "Yes , Sir ."


@given(st.text())
def test_normalising_twice_changes_nothing(text):
    once = Normaliser()(text)
    assert Normaliser()(once) == once


@pytest.mark.parametrize("tokens", ["subword", "word"])
@pytest.mark.parametrize("frame", ["variable", "fixed"])
def test_frames_hold_every_sentence_once_across_the_split(tmp_path, text_file, tokens, frame):
    (tmp_path / "twice.txt").write_text(text_file.read_text() + text_file.read_text().upper())
    corpus = build_corpus(tmp_path / "twice.txt", tokens=tokens, frame=frame, vocabulary=110)
    training = [s for frames in corpus.training.values() for s in corpus.tokenizer.decode(frames)]
    result = training + corpus.held_out["test"] + corpus.held_out["validation"]
    assert sorted(result) == sorted(read_sentences(text_file)[0])
    if frame == "fixed":
        assert list(corpus.training) == [30]
        assert (corpus.draw_batch(np.random.default_rng(0), 8)[:, -1] == END_TOKEN).all()


def test_words_outside_the_vocabulary_are_unknown(text_file):
    tokenizer = build_corpus(text_file, tokens="word").tokenizer
    (bucket,) = tokenizer.build_frames(Lexicon.index_sentences(["bax zebra yak bax"])).values()
    assert tokenizer.decode(bucket.tokens) == ["bax <unk> <unk> bax"]


def test_the_cache_follows_content(tmp_path, text_file):
    source = shutil.copy(text_file, tmp_path)
    first = prepare_corpus(CorpusConfig(source=source))
    assert prepare_corpus(CorpusConfig(source=str(text_file))) == first
    (tmp_path / text_file.name).write_text(text_file.read_text() + "One more line goes here.\n")
    changed = prepare_corpus(CorpusConfig(source=source))
    assert read_summary(changed)["sentences"] == read_summary(first)["sentences"] + 1


def test_a_blank_line_can_be_an_empty_answer(tmp_path):
    files = {"sent": "a b\nc d\ne f\n", "gap": "a b\n\ne <UNK>\n", "short": "a b\ne f\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert read_transcripts([tmp_path / "sent", tmp_path / "gap"])[1] == ["a b", "", "e <unk>"]
    with pytest.raises(InputError, match=r"has 2 sentences and .* has 3"):
        read_transcripts([tmp_path / "sent", tmp_path / "short"])
