"""Files as other tools leave them: each is read rightly, or refused with the cause."""

import gzip
import random
import shutil
import tracemalloc

import pytest

from deepssc.nodes.modalities.text.data.filtering import collect_sentences
from deepssc.nodes.modalities.text.data.transcripts import read_transcripts
from deepssc.nodes.modalities.text.metrics.bleu import compute_mean_scores, score_sentences
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.config import CorpusConfig

ONE = "The mill turns all night."
TWO = "Her boat is painted blue."
KEPT = ["the mill turns all night", "her boat is painted blue"]


def read_sentences(directory, name, content, **keys):
    (directory / name).write_bytes(content.encode())
    return collect_sentences(CorpusConfig(**keys), str(directory / name))


def compute_bleu1(directory, sent, read):
    for name, text in (("sent", sent), ("read", read)):
        (directory / name).write_bytes(text.encode())
    return compute_mean_scores(*read_transcripts([directory / "sent", directory / "read"]))["bleu1"]


def write_tree(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


@pytest.mark.parametrize(
    ("sent", "read", "expected"),
    [
        (f"<START> {ONE}", f"<START> {TWO}", 0),
        (ONE, f"<START> {ONE} <END> night <PAD> <PAD>", 1),
        (ONE, f"</s><s> {ONE}</s> <pad>", 1),
        (ONE, "[CLS] the mi ##ll turns all night [SEP] [PAD]", 1),
        (ONE, "the mill [UNK] all <<unk>>", 0.6),
        ("""It's "so" old & grey""", "It &apos;s &quot; so &quot; old &amp;amp; gr&#101;y", 1),
        (ONE, f"\x1b[32m{ONE}\x1b[0m", 1),
        (ONE, "the mi@@ ll tur@@ ns all night", 1),
        (ONE, "▁the ▁mi ll ▁turn s ▁all ▁night", 1),
        (f"the mill\rturns all night\n{TWO}\n", f"{ONE}\n{TWO}\n", 1),
        (f"{ONE}\r{TWO}\r", f"{ONE}\r\n{TWO}\r\n", 1),
        (f"{ONE}\n\n{TWO}\nso it goes\n", f"{ONE}\nof\n{TWO}\n\n", 2 / 3),
        (f"{ONE}\n\n{TWO}\nso it goes\n\n\n", f"{ONE}\nof\n{TWO}\n\n", 2 / 3),
    ],
)
def test_scores_of_other_tools_output(tmp_path, sent, read, expected):
    assert compute_bleu1(tmp_path, sent, read) == pytest.approx(expected)


def test_scoring_refuses_columns(tmp_path):
    with pytest.raises(InputError, match="read has several columns"):
        compute_bleu1(tmp_path, ONE, f"H-0\t-0.3\t{ONE}")


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.txt", f"<s> {ONE} </s>\n<i>Her boat</i> is painted&nbsp;blue.<br />", None),
        ("a.tsv", f'id\ttext\n1\t"{ONE}\n2\t{TWO}"\n', None),
        ("a.tsv", f'text\tid\n"The mill\nturns ""all"" night."\t1\n{TWO}\t2\n', None),
        ("a.tsv", f"7\teng\t{ONE}\n8\teng\t{TWO}\n", 3),
        ("a.csv", f"7;{ONE}\r\n;\r\n8;{TWO}\r\n", 2),
        ("a.csv", f"Text,,\nid,sentence,year\n1,{ONE},1990\n2,{TWO},1991\n", None),
        ("a.csv", f"Text\n\nid;sentence\n1;{ONE}\n2;{TWO}\n", None),
        ("a.csv", f",text,kind\n0,{ONE},text\n1,{TWO},text\n", None),
        ("a.csv", f"id,text\r1,{ONE}\r2,{TWO}\r", None),
        ("a.txt", f"Le moulin tourne la nuit\t{ONE}\nSon bateau est tout bleu\t{TWO}\n", 2),
        ("a.txt", f"{ONE} ||| Le moulin tourne\n{TWO} ||| Son bateau est bleu\n", 1),
        ("a.jsonl", f'{{"text": "{ONE} {TWO} \\ud83d"}}\n', None),
    ],
)
def test_corpora_that_are_read(tmp_path, name, content, column):
    assert read_sentences(tmp_path, name, content, column=column).kept == KEPT


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", f"{ONE}\tLe moulin tourne\n", "set corpus.column to the number"),
        ("a.csv", f'id,text\n1,"{ONE}\n2,{TWO}"\n', "row 2: a quoted cell runs on"),
        ("a.csv", f"Text,,\nid,body,year\n1,{ONE},1990\n", "needs a column"),
        ("a.srt", ONE, "is a subtitle file"),
        ("a.txt", f"1\n00:00:01,000 --> 00:00:02,000\n{ONE}\n", "is a subtitle file"),
        ("a", f'[\n {{"text": "{ONE}"}}]', "is a JSON file"),
        ("a.HTML", ONE, "is an HTML or XML file"),
        ("a.txt", f"<!DOCTYPE html><p>{ONE}</p>", "is an HTML or XML file"),
        ("a.xlsx", "PK\0", "is a spreadsheet"),
    ],
)
def test_corpora_that_are_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_sentences(tmp_path, name, content)


def test_escapes_and_unknown_words_do_not_become_words(tmp_path):
    result = read_sentences(
        tmp_path, "a", "She can&apos;t row that far .\nThe <UNK> mill is old .\n"
    )
    assert (result.kept, result.dropped) == (["she can t row that far"], {"unknown_word": 1})


@pytest.mark.parametrize("language", ["de", "de-AT", "DE", "de_DE.UTF-8", "deu"])
def test_any_spelling_of_a_language(tmp_path, language):
    kept = read_sentences(tmp_path, "a", "Wir kommen am 9. Mai zurück.", language=language).kept
    assert kept == ["wir kommen am 9 mai zurück"]
    with pytest.raises(InputError, match="'german' is not a language code"):
        read_sentences(tmp_path, "a", ONE, language="german")


@pytest.mark.parametrize(
    ("language", "first", "stop", "second"),
    [
        ("ur", "آج موسم اچھا ہے", "۔", "ہم باہر جا رہے ہیں"),
        ("hy", "այսօր եղանակը լավ է", "։", "մենք դուրս ենք գնում"),
        ("am", "ዛሬ አየሩ ጥሩ ነው", "።", "እኛ ወደ ውጭ እንሄዳለን"),
        ("my", "ယနေ့ ရာသီဥတု ကောင်း သည်", "။", "ကျွန်တော် အပြင် သွား မည်"),
        ("el", "πού είναι ο σταθμός", "\u037e", "Είναι πολύ κοντά εδώ"),
    ],
)
def test_each_scripts_full_stop(tmp_path, language, first, stop, second):
    kept = read_sentences(tmp_path, "a", f"{first}{stop} {second}{stop}", language=language).kept
    assert kept == [first, second.lower()]


@pytest.mark.parametrize(
    ("form", "files"),
    [
        ("tar", ["europarl-v7.fr-en.en", "europarl-v7.fr-en.fr"]),
        ("gztar", ["europarl-v7.de-en.en", "europarl-v7.de-en.de"]),
        ("gztar", ["txt/en/ep-00-01-17.txt", "txt/da/ep-00-01-17.txt", "README"]),
        ("zip", ["train.en", "train.nl"]),
    ],
)
def test_one_language_is_taken_from_a_parallel_corpus(tmp_path, form, files):
    texts = dict.fromkeys(files, "Dit is een andere taal.") | {files[0]: f"{ONE}\n{TWO}"}
    directory = write_tree(tmp_path / "texts", texts)
    for source in (directory, shutil.make_archive(tmp_path / "renamed", form, directory)):
        filtered_sentences = collect_sentences(CorpusConfig(), str(source))
        assert (filtered_sentences.kept, len(filtered_sentences.skipped)) == (KEPT, len(files) - 1)


def test_europarl_in_other_languages_is_refused(tmp_path):
    write_tree(tmp_path, {"txt/da/ep-00-01-17.txt": ONE, "txt/sv/ep-00-01-17.txt": TWO})
    with pytest.raises(InputError, match=r"set corpus\.language to one of: da, sv"):
        collect_sentences(CorpusConfig(), str(tmp_path))


def test_a_directorys_files_count_whatever_the_host_calls_their_suffix(tmp_path):
    files = {f"part.{suffix}": f"Text with suffix {suffix}." for suffix in ("es", "pl", "src")}
    filtered_sentences = collect_sentences(
        CorpusConfig(), str(write_tree(tmp_path, files | {"a.html": ONE, "b.csv": ONE}))
    )
    assert len(filtered_sentences.kept) == 3
    assert set(filtered_sentences.skipped) == {"a.html", "b.csv"}


def measure_peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", ["lines", "wrapped"])
def test_long_lines_are_read_in_windows(tmp_path, layout):
    sentences = [f"Boat {n} is painted &quot;blue&quot;." for n in range(1000)]
    (tmp_path / "a").write_text((" ".join(sentences * 8) + "\n") * 20)
    result, peak = measure_peak_bytes(
        lambda: collect_sentences(CorpusConfig(layout=layout), str(tmp_path / "a"))
    )
    assert result.kept == [f"boat {n} is painted blue" for n in range(1000)]
    assert result.dropped == {"duplicate": 159_000}
    assert peak < (tmp_path / "a").stat().st_size


@pytest.mark.parametrize("form", [None, "zip", "gztar"])
def test_a_file_that_expands_enormously_is_refused(tmp_path, form):
    source = tmp_path / "a.gz"
    text = "so it goes " * 2_500_000 + "\n"
    if form:
        source = shutil.make_archive(tmp_path / "a", form, write_tree(tmp_path / "in", {"a": text}))
    else:
        source.write_bytes(gzip.compress(text.encode()))
    with pytest.raises(InputError, match="expands more than 100 times"):
        collect_sentences(CorpusConfig(), str(source))


def test_scoring_works_in_chunks_of_bounded_size():
    rng = random.Random(0)
    sent, read = ([" ".join(rng.choices("abcdefgh", k=20)) for _ in range(500)] for _ in "ab")
    (few,) = score_sentences(sent, read)
    (many,), peak = measure_peak_bytes(lambda: score_sentences(sent * 160, read * 160))
    assert many["bleu3"].tolist() == few["bleu3"].tolist() * 160
    assert peak < 100e6
