"""Eve's side of the chosen-plaintext game, which applies to any system and modality."""

from typing import TYPE_CHECKING

from pydantic import Field

from . import Attack

if TYPE_CHECKING:
    from torch import Tensor

    from ..networks.decoder import Heard
    from .pair_classifier import Observations

_WINDOW_BITS = 64  # Of a conversation's ciphertext, for each sample.
_MAX_LOG_ODDS = 30.0


class Distinguisher(Attack):
    """An attack that learns from labelled frames to tell two chosen messages apart."""

    knows = ("encoder",)
    uses_system_scale = False

    class Options(Attack.Options):
        """The settings in the scenario's `options` table."""

        frames: int = Field(1024, ge=8, le=16384)
        """Test frames at each SNR. Five times as many are labelled."""

    def setup(self) -> None:
        self._batches: list[Observations] = []
        self._labels: list[Tensor] = []

    def observe_frames(self, heard: Heard, messages: Tensor, labels: Tensor | None) -> None:
        """Store frames that each carry one of `messages`, with any `labels` that say which."""
        import torch

        from .likelihood import compute_pool_scores
        from .pair_classifier import Observations

        scores = compute_pool_scores(self.encoder, heard, messages).float().cpu()
        scores = (scores - scores.amax(1, keepdim=True)).clamp(min=-_MAX_LOG_ODDS)
        if heard.transcript is None:
            reliabilities = (heard.sinr / (1 + heard.sinr)).cpu().clamp(min=1e-20)
            symbols = heard.symbols.cpu() * reliabilities.rsqrt()[:, None]
        else:
            reliabilities = torch.ones(len(scores))
            symbols = _slice_ciphertext(torch.from_numpy(heard.transcript.ciphertext), len(scores))
        header = torch.zeros(len(scores)).long() if heard.header is None else heard.header.cpu()
        side_information = torch.cat(
            [
                torch.full((len(header), 1), symbols.shape[1]),
                header[:, None] >> torch.arange(63) & 1,
                header[:, None] % 256 == torch.arange(256),
            ],
            1,
        )
        self._length = heard.length
        self._batches.append(Observations(symbols, side_information.float(), scores, reliabilities))
        if labels is not None:
            self._labels.append(labels.cpu())

    def finish_round(self) -> dict[str, Tensor]:
        """Consume the stored frames.

        Labelled ones give the most distinct `pair` of messages, and its validation `accuracy`.
        Others give `guesses`: whether each frame carries the second message of that pair.
        """
        import torch

        from .pair_classifier import Observations, PairClassifier

        observations = Observations.concatenate_batches(self._batches)
        labels = self._labels
        self.setup()
        if not labels:
            return {"guesses": self._classifier.classify_frames(observations)}
        self._classifier: PairClassifier = PairClassifier(
            observations, torch.cat(labels), self._length
        )
        return {
            "pair": torch.tensor(self._classifier.pair),
            "accuracy": torch.tensor([self._classifier.accuracy]),
        }


def _slice_ciphertext(bits: Tensor, sample_count: int) -> Tensor:
    """Return [samples, window] of `bits` as ±1, from the start of each sample's even share."""
    import torch

    starts = torch.arange(sample_count) * len(bits) // sample_count
    padded = torch.nn.functional.pad(2.0 * bits - 1, (0, _WINDOW_BITS))
    return padded[starts[:, None] + torch.arange(_WINDOW_BITS)].to(torch.cfloat)
