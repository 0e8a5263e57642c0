"""Trying out a user's system before a run, and reading the weights that it brings."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from ...nodes.coordinator.planning.catalogue import get_system_capabilities
from ...nodes.modalities.base import Dataset
from ...nodes.modalities.text.systems.logits_reader import LogitsReader
from ...nodes.networks.decoder import Heard
from ...nodes.networks.reader import ModuleReader
from ...nodes.networks.vocabulary import Vocabulary
from ...nodes.networks.weights import describe_mismatch, export_state
from ...nodes.runtime.checkpoints import map_prefixes, read_state_dict
from ...nodes.runtime.device import convert_frames
from ...nodes.runtime.model_factory import build_reader, build_transmitter
from ...nodes.systems.transmitter import Transmitter, infer_symbol_layout, probe_symbol_layout
from ...shared import plugins
from ...shared.arrays import Array
from ...shared.draws import create_generator
from ...shared.errors import InputError
from ...shared.roles import ALICE, BOB
from ...shared.runs.capabilities import PluginCapabilities
from ...shared.wire.specs import ModelSpec, Network, SystemSpec

_SAMPLE_BATCHES = 8


def _to_tensor(frames: Array) -> Tensor:
    return convert_frames(torch.tensor(frames))


class SystemInspector:
    """A system's networks, built in this process."""

    def __init__(self, design: SystemSpec, dataset: Dataset, stored: bytes | None = None) -> None:
        """Build the networks, with any `stored` weights in the format of `import_weights`."""
        self._dataset = dataset
        self._kinds = [design.code.kind]
        vocabulary = dataset.build_schema(with_pairs=design.model.shortlist > 0)
        arrays = safetensors.numpy.load(stored) if stored else {}
        encoder, decoder = (
            Network(
                design=ModelSpec(part=part, system=design, seed=0),
                text=dataset.get_known_frames(0),
                state={n.removeprefix(role): a for n, a in arrays.items() if n.startswith(role)},
            )
            for part, role in _ROLES
        )
        with plugins.wrap_plugin_errors(self._kinds):
            self._transmitter: Transmitter = build_transmitter(encoder, vocabulary)
            self._reader = build_reader(decoder, vocabulary)

    def import_weights(self, path: Path, prefixes: dict[str, str]) -> bytes:
        """Load the encoder's and the decoder's keys, bare or prefixed with those two words.

        With `prefixes`, the file may also hold other networks.
        """
        given = map_prefixes(read_state_dict(path), prefixes, path)
        reader = self._reader
        modules: dict[str, nn.Module] = {
            "encoder.": self._transmitter.module,
            "decoder.": reader.module if isinstance(reader, ModuleReader) else reader,
        }

        def list_expected_weights(prefixed: bool) -> dict[str, Tensor]:
            states = ((prefix if prefixed else "", m.state_dict()) for prefix, m in modules.items())
            return {prefix + name: v for prefix, state in states for name, v in state.items()}

        prefixed = max(
            (True, False), key=lambda item: len(list_expected_weights(item).keys() & given.keys())
        )
        expected = list_expected_weights(prefixed)
        if prefixes:
            given = {name: tensor for name, tensor in given.items() if name in expected}
        if fault := describe_mismatch(expected, given):
            name = type(self._transmitter.system).__name__
            raise InputError(
                f"{path} does not fit {name}'s encoder and decoder. Keys {fault}. "
                "To rename or omit some, set the system's prefixes"
            )
        for prefix, module in modules.items():
            module.load_state_dict(
                {n: given[prefix + n if prefixed else n] for n in module.state_dict()}
            )
        states = {ALICE: export_state(self._transmitter.module), BOB: export_state(reader)}
        return safetensors.numpy.save(
            {f"{role}/{name}": a for role, state in states.items() for name, a in state.items()}
        )

    @torch.no_grad()
    def measure_capabilities(self, brought_weights: bool) -> PluginCapabilities:
        system = self._transmitter.system
        with plugins.wrap_plugin_errors(self._kinds):
            capabilities = get_system_capabilities(system)
            batches = [
                self._dataset.draw_batch(create_generator("tryout", n), 16)
                for n in range(_SAMPLE_BATCHES)
            ]
            sent = [self._encode_samples(_to_tensor(tokens)) for tokens in batches]
            is_size_fixed = all(
                self._encode_samples(row).shape[1] == symbols.shape[1]
                for tokens, symbols in zip(batches, sent, strict=True)
                for row in _to_tensor(tokens[:4]).split(1)
            )
            has_blocks = (
                isinstance(system.schema, Vocabulary)
                and is_size_fixed
                and bool(
                    probe_symbol_layout(
                        self._encode_samples,
                        _to_tensor(max(batches, key=np.size)),
                        len(system.schema),
                    )
                )
            )
        energy = float(torch.cat([symbols.flatten() for symbols in sent]).abs().square().mean())
        if not math.isfinite(energy):
            raise InputError(f"{type(system).__name__}'s encoder gives symbols that are not finite")
        sizes = {
            tokens.shape[1]: symbols.shape[1] for tokens, symbols in zip(batches, sent, strict=True)
        }
        aligned = (
            ("aligned",) if has_blocks or (is_size_fixed and infer_symbol_layout(sizes)) else ()
        )
        frame_tokens = self._find_hidden_length() if is_size_fixed else 0
        is_entangled = isinstance(system.schema, Vocabulary) and system.trainable and not has_blocks
        return capabilities.model_copy(
            update={
                "is_entangled": is_entangled,
                "frame_tokens": frame_tokens,
                "offers": tuple(dict.fromkeys([*capabilities.offers, *aligned])),
                "amplitude": round(energy**0.5, 4) if brought_weights and energy > 1.001 else 1.0,
            }
        )

    def _find_hidden_length(self) -> int:
        """Return the longest frame's tokens if neither the size nor Bob needs a length, or 0."""
        dataset = self._dataset
        system = self._transmitter.system
        reader = self._reader
        if len(dataset.training) < 2 or system.header_bits or not isinstance(reader, LogitsReader):
            return 0
        frames = dataset.held_out_frames | dataset.training
        with plugins.wrap_plugin_errors(self._kinds):
            sent = [self._encode_samples(_to_tensor(tokens[:1])) for tokens in frames.values()]
        if len({symbols.shape for symbols in sent}) > 1:
            return 0
        key = torch.rand(1, system.key_size) if system.key_size else None
        previous = torch.full((1, 1), system.vocabulary.start)
        try:
            shortest, longest = (
                reader.module(Heard(sent[0], torch.ones(1), length=length, key=key), previous)
                for length in (min(frames), max(frames))
            )
        except Exception:  # The user's decoder needs the true length.
            return 0
        return max(frames) if torch.equal(shortest, longest) else 0

    def _encode_samples(self, tokens: Tensor) -> Tensor:
        size = self._transmitter.system.key_size
        return self._transmitter.encode_unlimited(
            tokens, torch.rand(len(tokens), size) if size else None
        )


_ROLES: tuple[tuple[Literal["encoder", "decoder"], str], ...] = (
    ("encoder", "alice/"),
    ("decoder", "bob/"),
)
