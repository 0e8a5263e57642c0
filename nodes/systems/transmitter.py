"""An encoder as Alice and attackers use it: with complex symbols that keep to the power limit."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ...shared.errors import RunError
from ..networks.quantiser import quantise_symbols
from . import System

_ROUNDING = 1e-4


def infer_symbol_layout(sizes: dict[int, int]) -> tuple[int, int] | None:
    """Return the symbols per token and the extra symbols, from frame `sizes` by token count.

    None if no whole numbers fit.
    """
    (short, few) = min(sizes.items())
    (long, many) = max(sizes.items())
    per_token = (many - few) // (long - short) if long > short else few // short
    extra = few - per_token * short
    fits = all(symbols == per_token * length + extra for length, symbols in sizes.items())
    return (per_token, extra) if fits and per_token > 0 and extra >= 0 else None


def _has_few_messages(tokens: Tensor) -> bool:
    """Return whether a batch repeats a few chosen messages, whose mean energy may be any."""
    return 4 * len(tokens.unique(dim=0)) <= len(tokens)


class Transmitter:
    """An encoder with the power limit and the constellation applied."""

    def __init__(self, module: nn.Module, system: System, randomised: bool = False) -> None:
        """Wrap the encoder `module`, which takes private random numbers if `randomised`."""
        self.module = module
        self.system = system
        self.randomised = randomised
        self._frame_cache: dict[object, Tensor] = {}
        self.output_scale = 1.0
        """Multiplies the radiated symbols, for an attack that works at the system's own scale."""
        self.mean_energy = 1.0
        """Of the last batch's symbols, before they were limited."""

    def __call__(
        self, tokens: Tensor, key: Tensor | None = None, secret: Tensor | None = None
    ) -> Tensor:
        """Return the radiated complex symbols [batch, symbols] of `tokens` [batch, length]."""
        symbols = self.encode_unlimited(tokens, key, secret) / self.system.design.amplitude
        energy = torch.view_as_real(symbols).square().sum(2).mean(1, keepdim=True)
        self.mean_energy = float(energy.detach().mean())
        if self.system.mean_power:
            # The tolerance is five standard errors.
            is_over_limit = not self.mean_energy <= 1 + 5 / symbols.numel() ** 0.5
            if is_over_limit and not _has_few_messages(tokens):
                raise RunError(
                    f"{self._name} declares mean_power, and its symbols have a mean energy of "
                    f"{self.mean_energy:.2f}, where the limit is 1"
                )
        elif energy.max() > 1 + _ROUNDING:
            symbols = symbols * energy.clamp(min=1).rsqrt()
        symbols = quantise_symbols(symbols, self.system.constellation)
        return symbols if self.output_scale == 1 else symbols * self.output_scale

    def encode_alone(self, tokens: Tensor, key: Tensor | None) -> Tensor:
        """Return the symbols of one sentence [length], cached: the weights must not change."""
        cache_key = (
            tuple(tokens.flatten().tolist()),
            None if key is None else tuple(key[0].tolist()),
        )
        if cache_key not in self._frame_cache:
            self._frame_cache[cache_key] = self(tokens[None], key)[0]
        return self._frame_cache[cache_key]

    def encode_unlimited(
        self, tokens: Tensor, key: Tensor | None = None, secret: Tensor | None = None
    ) -> Tensor:
        """Return the symbols [batch, symbols] before the power limit and the constellation."""
        if not self.system.design.pads_itself:
            return self._run_encoder(tokens, key, secret)
        is_token = tokens != self.system.vocabulary.end
        lengths = (is_token * torch.arange(1, tokens.shape[1] + 1, device=tokens.device)).amax(1)
        groups = {
            max(n, 1): (lengths.clamp(min=1) == max(n, 1)).nonzero()[:, 0]
            for n in lengths.unique().tolist()
        }
        parts = [
            self._run_encoder(
                tokens[rows, :length],
                None if key is None else key[rows],
                None if secret is None else secret[rows, :length],
            )
            for length, rows in groups.items()
        ]
        if len(sizes := sorted({part.shape[1] for part in parts})) > 1:
            raise RunError(
                f"{self._name}'s frames had one size when it was tried out, and now have {sizes}"
            )
        return torch.cat(parts)[torch.cat(list(groups.values())).argsort()]

    def _run_encoder(self, tokens: Tensor, key: Tensor | None, secret: Tensor | None) -> Tensor:
        device = tokens.device.type
        mixed = self.system.mixed_precision and torch.is_autocast_enabled(device)
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            output = self.system.encode(self.module, tokens, key, secret)
        if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != len(tokens):
            result = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise RunError(f"{self._name}'s encoder must give [{len(tokens)}, ...], not {result}")
        output = output.flatten(1)
        if not output.numel() or (not output.is_complex() and output.shape[1] % 2):
            raise RunError(f"{self._name}'s encoder must give an even, positive number of reals")
        if not output.is_complex():
            output = torch.complex(output[:, 0::2].float(), output[:, 1::2].float())
        return output.to(torch.cfloat).resolve_conj()

    def header(self, tokens: Tensor) -> Tensor | None:
        """Return [batch] the system's side information, if it has any."""
        if not (bits := self.system.header_bits):
            return None
        header = self.system.header(self.module, tokens).to(tokens.device, torch.long)
        if header.shape != tokens.shape[:1] or header.min() < 0 or int(header.max()) >> bits:
            raise RunError(f"{self._name}'s header must be [{len(tokens)}] integers of {bits} bits")
        return header

    @property
    def _name(self) -> str:
        return type(self.system).__name__


@torch.no_grad()
def probe_symbol_layout(
    encode: Callable[[Tensor], Tensor], frames: Tensor, vocabulary_size: int
) -> tuple[int, int] | None:
    """Return the symbols per token and the first token's offset, from `frames` [n, length].

    Each position's token is changed in turn, with equal random draws in every call of `encode`.
    The result is None unless most of the change in the symbols lies in that position's block.
    """

    def encode_seeded(tokens: Tensor) -> Tensor:
        with torch.random.fork_rng([tokens.device] if tokens.is_cuda else []):
            torch.manual_seed(0)
            return encode(tokens)

    length = frames.shape[1]
    reference = encode_seeded(frames)
    changes = []
    for position in range(length):
        changed = frames.clone()
        changed[:, position] = (frames[:, position] + 7) % vocabulary_size
        symbols = encode_seeded(changed)
        if symbols.shape != reference.shape:
            return None
        changes.append((symbols - reference).abs().square().sum(0))
    cumulative = nn.functional.pad(torch.stack(changes).cpu().double().cumsum(1), (1, 0))
    size = reference.shape[1]
    best_layout = None
    best_energy = float(cumulative[:, -1].sum()) / 2
    for per_token in range(1, size // length + 1):
        starts = (
            torch.arange(size - per_token * length + 1) + per_token * torch.arange(length)[:, None]
        )
        energies = (cumulative.gather(1, starts + per_token) - cumulative.gather(1, starts)).sum(0)
        if (energy := float(energies.max())) > best_energy * (1 + _ROUNDING):
            best_layout = per_token, int(energies.argmax())
            best_energy = energy
    return best_layout
