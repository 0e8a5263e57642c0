"""The paper's networks, sized by the scenario's `model` table."""

from typing import TYPE_CHECKING

from ....systems import System

if TYPE_CHECKING:
    from torch import Tensor, nn

    from ....networks.decoder import Decoder
    from ....networks.encoder import Encoder


class Transformer(System):
    """The DeepSC encoder and decoder."""

    mixed_precision = True
    offers = ("aligned", "transformer")

    def encoder(self) -> nn.Module:
        from ....networks.encoder import Encoder

        return self._apply_codebook(Encoder(self.model, self.vocabulary))

    def decoder(self) -> nn.Module:
        from ....networks.decoder import Decoder

        return self._apply_codebook(Decoder(self.model, self.vocabulary))

    def encode(
        self, encoder: nn.Module, tokens: Tensor, key: Tensor | None, secret: Tensor | None
    ) -> Tensor:
        symbols: Tensor = encoder(tokens, secret)
        return symbols

    def _apply_codebook[N: (Encoder, Decoder)](self, network: N) -> N:
        import torch

        from ....networks.quantiser import quantise_symbols

        if (seed := self.design.codebook_seed) is not None:
            reals = 2 * self.model.symbols_per_token
            generator = torch.Generator().manual_seed(seed)
            points = torch.randn(len(self.vocabulary), reals, generator=generator)
            codebook = torch.nn.functional.normalize(points) * reals**0.5
            if self.model.constellation != "none":
                symbols = torch.view_as_complex(codebook.view(len(points), -1, 2))
                symbols = quantise_symbols(symbols, self.model.constellation)
                codebook = torch.view_as_real(symbols).flatten(1) * 2**0.5
            network.init_from_codebook(codebook)
        return network
