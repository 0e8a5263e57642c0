"""The tables that every scenario starts with, and the class behind each built-in `kind`."""

from .tables import Table, merge_tables

DEFAULT_SYSTEM = "transformer"
TEXT = "text"
IMAGE = "image"
DEFAULT_IMAGE_SYSTEM = "deep-jscc"

BUILT_IN: dict[str, dict[str, Table]] = {
    "systems": {
        DEFAULT_SYSTEM: {"kind": "transformer"},
        "huffman-ldpc": {"kind": "huffman-ldpc"},
        "lm-ldpc": {"kind": "lm-ldpc"},
        "wiretap": {"kind": "wiretap"},
    },
    "attacks": {
        "frozen": {"kind": "decoder", "steps": 0, "papers_eve": True},
        "stolen": {"kind": "decoder", "start": "bob", "steps": 0},
        "retrained": {"kind": "decoder"},
        "scratch": {"kind": "decoder", "start": "fresh", "steps": 600},
        "word-bag": {"kind": "word-bag", "start": "bob", "learning_rate": 2e-3},
        "candidates": {"kind": "candidates", "steps": 0},
        "distinguisher": {"kind": "distinguisher", "steps": 0},
        "classifier": {"kind": "classifier", "steps": 300, "learning_rate": 4e-3},
        "bayes": {"kind": "bayes", "steps": 0},
        "stolen-key": {"kind": "decoder", "start": "bob", "steps": 0, "has_key": True},
        "reused-keystream": {"kind": "reused-keystream", "steps": 600},
        "stolen-bayes": {"kind": "stolen-bayes", "steps": 0},
        "soft-decoder": {"kind": "soft-decoder", "steps": 0},
        "key-search": {"kind": "key-search", "steps": 0},
        "known-plaintext": {"kind": "known-plaintext", "steps": 60},
        "llm": {"kind": "llm", "steps": 0},
        "llm-with-counts": {"kind": "llm-with-counts", "steps": 0},
    },
    "defences": {
        "power-control": {"kind": "power-control"},
        "scheduled": {"kind": "power-control", "duty_cycle": 1 / 3},
        "artificial-noise": {"kind": "artificial-noise", "antennas": 4, "target_snr_db": 6.0},
        "keyed": {"kind": "keyed"},
    },
    "losses": {},
}


_ANALOG_ATTACKS = ("regression", "regression-decoder", "inversion", "gradient-inversion")
IMAGE_DEFAULTS: dict[str, Table] = {
    "systems": {
        name: {"kind": name} for name in (DEFAULT_IMAGE_SYSTEM, "linear-jscc", "webp-ldpc")
    },
    "attacks": {
        **{name: {"kind": name, "steps": 0} for name in _ANALOG_ATTACKS},
        "inversion": {"kind": "inversion", "steps": 200, "learning_rate": 4e-3},
        "retrained": {"learning_rate": 1e-3},
        "classifier": {"kind": "image-classifier"},
        "key-search": {"kind": "image-key-search"},
        "known-plaintext": {"kind": "image-known-plaintext", "steps": 200},
        "reused-keystream": {"kind": "image-known-plaintext"},
    },
    "training": {"optimizer": "muon", "learning_rate": 8e-3},
    # The rate for a new `deep-jscc` would wreck a trained decoder of another design.
    "transfer": {"learning_rate": 1e-3},
}
"""What replaces and extends `BUILT_IN` in a scenario of images."""
IMAGE_ATTACKS = (
    "frozen",
    "stolen",
    "retrained",
    *_ANALOG_ATTACKS,
    "classifier",
    "candidates",
    "distinguisher",
)
"""What an Eve runs by default against images."""

BUILT_IN_CLASSES: dict[str, dict[str, str]] = {
    "systems": {
        "transformer": "nodes.modalities.text.systems.transformer:Transformer",
        "huffman-ldpc": "nodes.modalities.text.systems.huffman_ldpc:HuffmanLdpc",
        "lm-ldpc": "nodes.modalities.text.systems.lm_ldpc:LmLdpc",
        "wiretap": "nodes.modalities.wiretap:Wiretap",
        "deep-jscc": "nodes.modalities.image.systems.built_in:DeepJscc",
        "linear-jscc": "nodes.modalities.image.systems.built_in:LinearJscc",
        "webp-ldpc": "nodes.modalities.image.systems.built_in:WebpLdpc",
    },
    "attacks": {
        "decoder": "nodes.attacks.decoder:DecoderAttack",
        "word-bag": "nodes.modalities.text.attacks.word_bag:WordBag",
        "candidates": "nodes.attacks.candidates:Candidates",
        "distinguisher": "nodes.attacks.distinguisher:Distinguisher",
        "bayes": "nodes.modalities.text.attacks.bayes:Bayes",
        "reused-keystream": "nodes.modalities.text.attacks.known_plaintext:ReusedKeystream",
        "stolen-bayes": "nodes.modalities.text.attacks.stolen_bayes:StolenBayes",
        "soft-decoder": "nodes.modalities.text.attacks.soft_decoder:SoftDecoder",
        "key-search": "nodes.modalities.text.attacks.key_search:KeySearch",
        "known-plaintext": "nodes.modalities.text.attacks.known_plaintext:KnownPlaintext",
        "classifier": "nodes.attacks.classifier:Classifier",
        "image-classifier": "nodes.modalities.image.attacks.classifier:ImageClassifier",
        "regression": "nodes.modalities.image.attacks.regression:Regression",
        "regression-decoder": "nodes.modalities.image.attacks.regression_decoder:RegressionDecoder",
        "inversion": "nodes.modalities.image.attacks.inversion:Inversion",
        "gradient-inversion": "nodes.modalities.image.attacks.inversion:GradientInversion",
        "image-key-search": "nodes.modalities.image.attacks.keys:KeySearch",
        "image-known-plaintext": "nodes.modalities.image.attacks.keys:KnownPlaintext",
        "llm": "nodes.modalities.text.attacks.llm:Llm",
        "llm-with-counts": "nodes.modalities.text.attacks.llm_with_counts:LlmWithCounts",
    },
    "defences": {
        "power-control": "nodes.defences.power_control:PowerControl",
        "artificial-noise": "nodes.defences.artificial_noise:ArtificialNoise",
        "keyed": "nodes.defences.keyed:Keyed",
    },
    "losses": {},
    "modalities": {
        TEXT: "nodes.modalities.text.modality:TextModality",
        IMAGE: "nodes.modalities.image.modality:ImageModality",
    },
}
"""By scenario table and kind, as `MODULE:CLASS` within the package. Each is imported when used."""


def get_built_in_tables(modality: str) -> dict[str, Table]:
    """Return the tables that a scenario of `modality` starts with."""
    return merge_tables(BUILT_IN, IMAGE_DEFAULTS) if modality == IMAGE else BUILT_IN
