"""Attribute inference from the symbols and from an estimate of the pixels."""

from typing import override

from torch import Tensor

from ....attacks.classifier import Classifier
from ....networks.decoder import Heard
from ..patch_network import PatchNetwork, PooledHead, compute_noise_feature
from ..systems.webp_ldpc import WebpCodec
from .gaussian_model import GaussianModel

_WIDTH = 32
_BLOCKS = 1


class ImageClassifier(Classifier):
    """The attack `classifier`, with a convolutional network on the best estimate in closed form."""

    knows = ("encoder", "frames", "text")
    needs = ("attributes", "image")

    @override
    def setup(self) -> None:
        super().setup()
        images = self.system.images
        self._class_counts = list(map(len, images.list_class_counts()))
        self.patches = PatchNetwork(images, _WIDTH, _BLOCKS)
        self.head = PooledHead(_WIDTH, sum(self._class_counts))
        codec = self.encoder.module
        if isinstance(codec, WebpCodec):  # Its encoder is also its decoder.
            self._estimate_tiles = codec.decode
        else:
            self._estimate_tiles = GaussianModel.fit_encoder(
                self.encoder, self.text[0], self.device
            ).estimate_tiles

    @override
    def classify(self, heard: Heard) -> dict[int, Tensor]:
        mean_tile = heard.sinr.new_tensor(self.system.images.mean_tile)
        pixels = self._estimate_tiles(heard).to(mean_tile) - mean_tile
        features = self.patches(pixels, compute_noise_feature(0.5 / heard.sinr[:, None]))
        from_pixels = self.head(features).split(self._class_counts, 1)
        return {
            index: logits + from_pixels[index] for index, logits in super().classify(heard).items()
        }
