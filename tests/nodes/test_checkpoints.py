"""Reading training checkpoints as their authors save them."""

import argparse

import numpy as np
import pytest
import torch

from deepssc.nodes.runtime.checkpoints import read_state_dict
from deepssc.shared.errors import InputError

METADATA = {"args": argparse.Namespace(rate=0.1), "best": np.float64(0.5), "curve": np.ones(3)}


@pytest.mark.parametrize("prefix", ["", "_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
def test_metadata_and_wrapper_prefixes_are_ignored(tmp_path, prefix):
    weights = {f"{prefix}layer.weight": torch.arange(3.0)}
    for checkpoint in ({"model_state_dict": weights} | METADATA, weights | METADATA):
        torch.save(checkpoint, tmp_path / "a.pth")
        state = read_state_dict(tmp_path / "a.pth")
        assert {name: value.tolist() for name, value in state.items()} == {
            "layer.weight": [0, 1, 2]
        }


def test_no_code_in_a_checkpoint_runs(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "executed"), "w")

    torch.save({"model": {"weight": torch.ones(1)}, "hook": Payload()}, tmp_path / "a.pth")
    assert list(read_state_dict(tmp_path / "a.pth")) == ["weight"]
    assert not (tmp_path / "executed").exists()


def test_the_format_before_torch_1_6_is_rejected_with_the_conversion(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "a.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"save it again with torch\.save"):
        read_state_dict(tmp_path / "a.pth")
