"""A system's own tokenizer, against the library that made it."""

import pytest
import sentencepiece
import tokenizers

from deepssc.nodes.modalities.text.tokens.published import (
    import_tokenizer,
    import_vocabulary,
    parse_tokenizer,
)
from deepssc.nodes.modalities.text.tokens.tokenizer import Lexicon
from deepssc.shared.errors import InputError
from deepssc.shared.scenario.config import CorpusConfig

SENTENCES = ["bax bez dixdox luz", "the harbour is closed"]
TEXT = [*SENTENCES, "bax dix luz"] * 5


def save_byte_level(path):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXT, 275, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer.enable_padding(length=40)
    tokenizer.save(str(path := path / "tokenizer.json"))
    tokenizer.no_padding()
    return path, lambda text: tokenizer.encode(text).ids


def save_word_pieces(path):
    tokenizer = tokenizers.BertWordPieceTokenizer()
    tokenizer.train_from_iterator(TEXT, 50, show_progress=False)
    tokenizer.save_model(str(path))
    return path / "vocab.txt", lambda text: tokenizer.encode(text, add_special_tokens=False).ids


def save_sentencepiece(path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT), model_prefix=path / "a", vocab_size=22, minloglevel=2
    )
    return path / "a.model", sentencepiece.SentencePieceProcessor(str(path / "a.model")).encode


@pytest.mark.parametrize("save", [save_byte_level, save_word_pieces, save_sentencepiece])
def test_frames_hold_the_librarys_tokens_and_decode_to_the_text(tmp_path, save):
    path, encode = save(tmp_path)
    tokenizer = parse_tokenizer(*import_tokenizer(str(path)), CorpusConfig())
    for sentence in SENTENCES:
        (bucket,) = tokenizer.build_frames(Lexicon.index_sentences([sentence])).values()
        tokens = bucket.tokens[0].tolist()
        assert tokens == encode(sentence)
        assert tokenizer.decode(bucket.tokens) == [sentence]
        assert "".join(tokenizer.spellings[token] for token in tokens).strip() == sentence


def test_a_file_under_the_wrong_key_is_read_or_named(tmp_path):
    assert import_vocabulary(save_word_pieces(tmp_path)[0])[1] == "tokenizer"
    with pytest.raises(InputError, match="give it as `tokenizer`"):
        import_vocabulary(save_byte_level(tmp_path)[0])
    (tmp_path / "words.json").write_text('["<unk>", "<end>"]')
    with pytest.raises(InputError, match="whole words as `vocabulary`"):
        import_tokenizer(str(tmp_path / "words.json"))
