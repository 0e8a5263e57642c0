"""The `llm` attack's prior against small random models of several architectures."""

import re

import pytest
import torch
import transformers

from deepssc.nodes.modalities.text.attacks.causal_prior import CausalPrior
from deepssc.nodes.modalities.text.attacks.pretrained import load_language_model
from deepssc.nodes.runtime.model_factory import CPU
from deepssc.shared.errors import RunError

HUB_MODEL = "distilbert/distilgpt2"
SIZES = {"vocab_size": 50257, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5}
ATTENTION = {"intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}


def save_random_model(directory, model_type, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES, **options)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(directory)
    load_language_model(HUB_MODEL, "main", CPU).tokenizer.save_pretrained(directory)
    return str(directory)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("granite", {"logits_scaling": 8.0}),
        ("cohere", {"logit_scale": 0.0625}),
        ("gemma2", {"final_logit_softcapping": 1.0, "head_dim": 8}),
    ],
)
@torch.no_grad()
def test_the_prior_uses_the_models_own_logits(tmp_path, model_type, options):
    name = save_random_model(tmp_path, model_type, **ATTENTION, **options)
    pretrained = load_language_model(name, "main", CPU)
    prior = CausalPrior(pretrained, [" the", " A", "abcdefghijklmnopqrstuvwxyz"], CPU)
    state, _ = prior.append_tokens(prior.create_hypotheses(1), torch.tensor([0]))
    tokens = pretrained.tokenizer.encode("This is what was said. the")
    expected = pretrained.model(torch.tensor([tokens])).logits[0, -1, prior._pieces].softmax(0)
    assert (state.after.diff()[0] - expected).abs().sum() / 2 < 1e-4
    assert re.fullmatch("sha256:[0-9a-f]{64}", pretrained.revision)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [("mamba", {}), ("lfm2", ATTENTION | {"layer_types": ["conv", "full_attention"]})],
)
def test_recurrent_and_hybrid_models_are_rejected_at_load(tmp_path, model_type, options):
    with pytest.raises(RunError, match=rf"\({model_type}\) cannot be used.*causal Transformer"):
        load_language_model(save_random_model(tmp_path, model_type, **options), "main", CPU)
