"""Corpora in the forms that researchers have them."""

import functools
import hashlib
import http.server
import json
import tarfile
import threading

import pytest

from deepssc.nodes.modalities.text.data import europarl
from deepssc.nodes.modalities.text.data.corpus import Corpus
from deepssc.nodes.modalities.text.data.filtering import collect_sentences
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.config import CorpusConfig

KEPT = ["we met and then we left", "the café was shut today"]
ONE = "We met, and then we left."
TWO = "The café was shut today."


def list_kept(path, **keys):
    return collect_sentences(CorpusConfig(**keys), str(path)).kept


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        (
            "a.txt",
            f'<CHAPTER ID=1>\n<SPEAKER ID=1 NAME="Some One (A-B)"> {ONE}<P>{TWO}\n<P>\n',
            None,
        ),
        ("a.csv", f'id,Text\n1,"{ONE}"\n\n2,"The café\nwas shut today."\n', None),
        ("a.csv", f"\ufeffMy notes\r\n\r\nBody;id\r\n{ONE} {TWO};1\r\n", "body"),
        ("a.CSV", f"text\n{ONE}\n{TWO}\n", None),
        ("a.tsv", f'id\tline\n1\t"We met," and then we left.\n2\t{TWO}\n', "line"),
        (
            "a.jsonl",
            f'{json.dumps({"n": 1, "body": ONE})}\n\n{{"body": null}}\n{{"body": "{TWO}"}}',
            "body",
        ),
    ],
)
def test_forms(tmp_path, name, content, column):
    (tmp_path / name).write_bytes(content.encode())
    assert list_kept(tmp_path / name, column=column) == KEPT


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,body\n1,x\n", "set corpus.column to one of: 'id', 'body'"),
        ("a.csv", f"id,text\n1,{ONE}\n", "3 cells under 2 headings"),
        ("a.csv", 'id,text\n1,"open\n2,more\n', "check its quotation marks"),
        ("a.jsonl", '{"text": "a"}\n{oops\n', "line 2, is not JSON"),
        ("a.jsonl", '{"text": 5}\n', "int in place of text"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        list_kept(tmp_path / name)


def test_other_languages_keep_their_scripts(tmp_path):
    lines = [
        "Όλα είναι καλά σήμερα.",
        "मौसम आज बहुत अच्छा है।",
        "Größe zählt für Übermut.",
        "今天天气好。",
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert list_kept(tmp_path / "a.txt") == [
        *(line[:-1].lower() for line in lines[:3]),
        "今 天 天 气 好",
    ]


def test_a_named_test_file_is_kept_out_of_training(tmp_path, text_file):
    (tmp_path / "test.txt").write_text("".join(text_file.read_text().upper().splitlines(True)[:50]))
    config = CorpusConfig(source=str(text_file), test_source=str(tmp_path / "test.txt"))
    corpus = Corpus(prepare_corpus(config), config)
    others = [s for frames in corpus.training.values() for s in corpus.tokenizer.decode(frames)]
    assert corpus.held_out["test"] == list_kept(tmp_path / "test.txt")
    assert sorted(others + corpus.held_out["validation"]) == sorted(list_kept(text_file)[50:])


def test_europarl_is_downloaded_once_and_checked(tmp_path, monkeypatch, capsys):
    with tarfile.open(tmp_path / europarl.ARCHIVE, "w:gz") as archive:
        for name, text in (
            (europarl.MEMBER, f"{ONE}\n{TWO}\n"),
            ("europarl-v7.fr-en.fr", "Ceci est en français."),
        ):
            (tmp_path / name).write_text(text)
            archive.add(tmp_path / name, name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("DEEPSSC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(europarl, "URL", f"http://127.0.0.1:{server.server_port}/fr-en.tgz")
        with pytest.raises(InputError, match="checksum is wrong"):
            list_kept("europarl")
        digest = hashlib.sha256((tmp_path / europarl.ARCHIVE).read_bytes()).hexdigest()
        monkeypatch.setattr(europarl, "SHA256", digest)
        assert list_kept("europarl") == KEPT
        assert "100%" in capsys.readouterr().err
        server.shutdown()
    assert list_kept("europarl") == KEPT
    monkeypatch.setenv("DEEPSSC_CACHE", str(tmp_path / "empty"))
    with pytest.raises(InputError, match=r"--set corpus\.source=PATH/fr-en\.tgz"):
        list_kept("europarl")
    assert list_kept(tmp_path / europarl.ARCHIVE) == KEPT


@pytest.mark.slow
def test_a_benchmark_cleaned_by_other_rules_is_kept_out_of_training(tmp_path, text_file):
    custom = "The café sold 300 cups to Europe's finest.\n"
    (tmp_path / "own.txt").write_text(text_file.read_text() + custom)
    (tmp_path / "theirs.txt").write_text("the cafe sold cups to europes finest\n")
    config = CorpusConfig(
        source=str(tmp_path / "own.txt"), benchmark_source=str(tmp_path / "theirs.txt")
    )
    corpus = Corpus(prepare_corpus(config), config)
    others = [s for frames in corpus.training.values() for s in corpus.tokenizer.decode(frames)]
    assert corpus.held_out["benchmark"] == ["the cafe sold cups to europes finest"]
    assert corpus.held_out["test"]
    others += corpus.held_out["test"] + corpus.held_out["validation"]
    assert sorted(others) == sorted(list_kept(text_file))
