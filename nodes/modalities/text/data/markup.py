"""Removing what tokenizers, models and web pages leave in text."""

import html
import re

from ..tokens.words import UNKNOWN

_UNKNOWN = re.compile(r"<<unk>>|<unk>|\[unk\]|⁇", re.IGNORECASE)
_END = re.compile(r"<end>|<eos>|</s>|\[sep\]|<\|endoftext\|>", re.IGNORECASE)
_CONTROL = re.compile(r"\[(?:CLS|SEP|PAD)\]|<\|\w+\|>|\x1b\[[\d;]*m", re.IGNORECASE)
_TAG = re.compile(r"""<(?!unk>)/?[A-Za-z][\w:-]*(?:\s+[\w:-]+=(?:"[^"<>]*"|[^\s"<>]+))*\s*/?>""")
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,32});")
_SUBWORD_JOINT = re.compile(r"@@(?:\s|$)|(?<=\w) ##(?=\w)")  # Of subword-nmt, and of WordPiece.
_ESCAPED_MARK = re.compile(r" @([-,.])@ ")  # Of Moses and WikiText.
_SUSPECT = re.compile(r"[<\[&@#▁⁇]")
# The Penn Treebank splits words where no punctuation is, and names its brackets.
_TREEBANK_SPLIT = re.compile(
    r" (?=[nNt])(?:(?=n['’]t\b|N['’]T\b)|(?=na\b)(?<=\b(?:[gG]on|[wW]an) )|(?=ta\b)(?<=\b[gG]ot ))"
)
_TREEBANK_BRACKET = re.compile(r"-(?:LRB|RRB|LSB|RSB|LCB|RCB)-", re.IGNORECASE)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def strip_markup(text: str) -> str:
    """Remove tags, special tokens, escapes and subword marks. Unknown words become `<unk>`."""
    if _SUSPECT.search(text):
        text = _remove_tags_and_escapes(text)
    if "-" in text:
        text = _TREEBANK_BRACKET.sub(lambda name: _BRACKETS[name[0].upper()], text)
    return _TREEBANK_SPLIT.sub("", text)


def _remove_tags_and_escapes(text: str) -> str:
    text = _SUBWORD_JOINT.sub("", text)
    if "▁" in text:  # SentencePiece's pieces.
        text = text.replace(" ", "").replace("▁", " ")
    text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)
    text = _UNKNOWN.sub(f" {UNKNOWN} ", _ESCAPED_MARK.sub(r"\1", text))
    return _TAG.sub(" ", _CONTROL.sub(" ", text))


def truncate_at_end_token(answer: str) -> str:
    """Return a decoder's output up to its end token. Some decoders also start with one."""
    parts = _END.split(answer)
    return parts[1] if len(parts) > 1 and not parts[0].strip() else parts[0]
