"""A beam at Bob, with no more power than he needs."""

from typing import TYPE_CHECKING

from . import Defence, Emission

if TYPE_CHECKING:
    from torch import Tensor


class PowerControl(Defence):
    """Maximum-ratio transmission at the power that gives Bob the target SNR."""

    def shape(self, link: Tensor) -> Emission:
        strength = link.norm(dim=1, keepdim=True)
        amplitude = (10 ** (self.config.target_snr_db / 20) / strength).clamp(max=1)
        return Emission(amplitude * link.conj() / strength)
