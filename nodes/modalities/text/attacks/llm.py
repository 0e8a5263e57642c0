"""An Eve with none of the training text, only a pretrained causal language model."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from .....shared.arrays import Array
from .....shared.draws import create_generator
from ....attacks import Attack
from .bayes import Bayes
from .causal_prior import CausalPrior
from .posterior import Posterior
from .pretrained import load_language_model

_PROPOSALS = 24
_MAX_HYPOTHESES = 96
_PRUNED_NATS = 9.0


class Llm(Bayes):
    """An attack that runs the counted search, and then a beam under the pretrained model.

    The answer weighs the two by their evidence. On a weak link the beam holds little of the
    probability, and the counted search decides.
    """

    extra = "llm"
    knows: ClassVar[Collection[str]] = ("encoder",)
    loss = Attack.loss
    score = Attack.score  # A beam has no normalised posterior.

    class Options(Bayes.Options):
        """The settings in the scenario's `options` table."""

        model: str = "distilbert/distilgpt2"
        """Its name on the Hugging Face hub, or its directory."""
        revision: str = "main"
        """Its branch, tag or commit on the hub."""
        beam: int = Field(12, ge=1, le=256)

    def setup(self) -> None:
        pretrained = load_language_model(self.options.model, self.options.revision, self.device)
        self.model_revisions = {self.options.model: pretrained.revision}
        self._prior = CausalPrior(pretrained, self.vocabulary.spellings, self.device)
        super().setup()

    def get_known_text(self) -> list[Array]:
        """Return substitute text: independent tokens at the pretrained model's frequencies."""
        with torch.no_grad():
            probabilities = self._prior.estimate_token_frequencies().numpy()
        probabilities[self.vocabulary.end] = 0
        rng = create_generator("stand-in text")
        size = len(probabilities)
        drawn = (
            rng.choice(size, (2000, n), p=probabilities / probabilities.sum())
            for n in range(6, 36, 3)
        )
        return [frames.astype(np.uint16) for frames in drawn]

    def compute_marginals(self, posterior: Posterior) -> Tensor:
        marginals = posterior.marginals
        size = max(1, _MAX_HYPOTHESES // self.options.beam)
        length = marginals.shape[1]
        for start in range(0, len(marginals), size):
            rows = slice(start, start + size)
            paths, scores = self._run_beam_search(posterior.log_likelihoods[rows], marginals[rows])
            counted = posterior.log_evidence[
                rows, None
            ] - self.model.compute_length_log_probability(length)
            weights = torch.cat([counted, scores], 1).softmax(1).float()
            marginals[rows] *= weights[:, :1, None]
            marginals[rows].scatter_add_(2, paths.mT, weights[:, None, 1:].expand(-1, length, -1))
        return marginals

    def _run_beam_search(self, logs: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
        """Return paths [frames, beam, length], and ln P(path) × likelihood; -inf if unused."""
        (frames, length, _) = logs.shape
        width = self.options.beam
        device = self.device
        # Half by the counted posterior, and half by the signal alone.
        proposals = (
            (counted.clamp(min=1e-30).log() + logs).topk(min(_PROPOSALS, logs.shape[2])).indices
        )
        state = self._prior.create_hypotheses(frames)
        frame = torch.arange(frames)
        paths = torch.zeros(frames, 0, dtype=torch.long)
        scores = torch.zeros(frames).double()
        for t in range(length):
            tokens = proposals[frame, t]
            fits = logs[frame, t].gather(1, tokens)
            guessed = (
                scores[:, None]
                + fits
                + self._log_prior(
                    self._prior.predict_tokens(state, tokens.to(device)), paths, tokens
                )
            )
            parents, columns = _select_best_by_frame(guessed, frame, width)
            tokens = tokens[parents, columns]
            frame = frame[parents]
            paths = paths[parents]
            state, probabilities = self._prior.append_tokens(
                state.select_rows(parents.to(device)), tokens
            )
            prior = self._log_prior(probabilities[:, None], paths, tokens[:, None])[:, 0]
            scores = scores[parents] + fits[parents, columns] + prior
            paths = torch.cat([paths, tokens[:, None]], 1)
        index = torch.arange(len(frame)) - torch.searchsorted(frame, frame)
        all_paths = paths.new_zeros(frames, width, length).index_put_((frame, index), paths)
        return all_paths, scores.new_full((frames, width), -torch.inf).index_put_(
            (frame, index), scores
        )

    def _log_prior(self, probabilities: Tensor, paths: Tensor, tokens: Tensor) -> Tensor:
        """Return the log prior [hypotheses, K] from `probabilities` of `tokens` after `paths`."""
        return probabilities.cpu().clamp(1e-30, 1).log()


def _select_best_by_frame(scores: Tensor, frame: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the rows and columns of each frame's best scores, in order of frame."""
    result = []
    for frame_index in frame.unique():
        rows = (frame == frame_index).nonzero()[:, 0]
        best, at = scores[rows].flatten().topk(min(width, len(rows) * scores.shape[1]))
        result.append(at[best >= best[0] - _PRUNED_NATS] + rows[0] * scores.shape[1])
    flat = torch.cat(result)
    return flat // scores.shape[1], flat % scores.shape[1]
