"""Explanations of the built-in schemes and attacks that a report mentions."""

from ...shared.scenario.schema import Scenario
from .findings import Finding

_EXPLANATIONS = {
    "no-phase2": "trains only for Bob to read",
    "deepssc": "is the paper's scheme, which then trains to fool one fixed Eve",
    "integrated": "trains on Bob's and Eve's losses together",
    "adversarial": "trains against an Eve who keeps learning",
    "power-control": "sends no more power than Bob needs",
    "scheduled": "sends only when Bob's link is good",
    "artificial-noise": "jams every direction but Bob's",
    "keyed": "enciphers the symbols with a shared key",
    "huffman-ldpc": "is Huffman coding with 5G LDPC",
    "lm-ldpc": "is arithmetic coding with 5G LDPC",
    "wiretap": "encrypts with a key drawn from the channel's fading",
    "private": "trains against a classifier of the attributes",
    "deep-jscc": "is a convolutional code for images",
    "linear-jscc": "is the best linear code for images",
    "webp-ldpc": "is WebP with 5G LDPC",
    "regression": "estimates the pixels linearly, from the encoder's statistics",
    "regression-decoder": "runs Bob's decoder after a Wiener filter",
    "inversion": "trains a network to invert the encoder",
    "gradient-inversion": "searches for the image that gives the received symbols",
    "classifier": "learns to infer the attributes",
    "frozen": "is the paper's Eve, who stops learning before Alice and Bob train against her",
    "stolen": "has Bob's decoder",
    "retrained": "trains a decoder against the final Alice",
    "bayes": "has Alice's encoder and a language model",
    "stolen-bayes": "has Bob's decoder and a language model",
    "key-search": "is bayes with a search over keys",
    "known-plaintext": "learns a reused key's effect from labelled frames",
    "soft-decoder": "is bayes on the LDPC decoder's soft output",
    "distinguisher": "learns to tell two messages of its choice apart",
    "candidates": "has Alice's encoder, and picks among a few samples",
}


def build_glossary(scenarios: list[Scenario], findings: list[Finding]) -> dict[str, str]:
    """Return the explanation of each built-in name that occurs in these runs."""
    names = {
        part for scenario in scenarios for name in scenario.schemes for part in name.split("+")
    }
    names |= {
        row["receiver"].rpartition(":")[2] for finding in findings for row in finding.attackers
    }
    return {name: text for name, text in _EXPLANATIONS.items() if name in names}
