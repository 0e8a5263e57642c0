"""An attack that tries many keys on each frame, and decodes under those that fit best."""

from typing import override

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from .....shared.arrays import Array
from ....attacks import Attack
from ....attacks.frame_statistics import compute_energy
from ....attacks.key_diagnostics import sample_keys
from ....attacks.secret_encoder import SecretEncoder, draw_stratified_keys, simulate_reception
from ....networks.decoder import Heard
from .bayes import Bayes
from .codebook import Codebook, Likelihood, find_token_blocks, select_frames
from .decoder_likelihood import DecoderLikelihood
from .key_mixtures import KeyedCodebooks, build_signal_terms, build_table, limit_key_count

_SCREENING_POSITIONS = 5
_FINALISTS = 8
_MAX_CONTEXT_VARIANCE = 0.5
_SMALL_KEY_FACTOR = 4  # A key space that can be listed gets this many times `options.keys`.
_BLIND_SEARCH_DIVISOR = 32  # One that cannot gets this many times fewer passes of the decoder.
_KEYS_PER_PASS = 32
_DECISIVE_DEVIATIONS = 10  # Median absolute deviations of the scores under wrong keys.
_DIAGNOSTIC_SINR = 60.0


class FrameMixture:
    """A whole frame is sent under one of the sampled keys."""

    def __init__(self, codebooks: KeyedCodebooks) -> None:
        self._codebooks = codebooks
        self._table = build_table(codebooks.codewords)
        self._variance = 0.02 + min(codebooks.context_variance, _MAX_CONTEXT_VARIANCE)

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        terms = build_signal_terms(self._codebooks.layout, heard, self._variance)
        return self._codebooks.expand_to_vocabulary(
            torch.stack(list(map(self._search_keys, terms)))
        )

    def _search_keys(self, terms: Tensor) -> Tensor:
        """Return [length, tokens], with each key weighted by the other positions' evidence."""
        log_prior = self._codebooks.log_prior
        screening = (terms[:_SCREENING_POSITIONS] @ self._table.mT).add_(log_prior).amax(2).sum(1)
        finalists = screening.topk(min(_FINALISTS, len(screening))).indices
        scores = terms @ self._table[finalists].mT
        evidence = (scores + log_prior).logsumexp(2, keepdim=True)
        return (scores + (evidence.sum(1, keepdim=True) - evidence)).logsumexp(0)


class KeySearch(Bayes):
    """The attack `bayes` with one key for the whole frame, or Bob's decoder under many keys."""

    knows = ("decoder", "encoder", "text")
    needs = ("searchable key", "text")
    loss = Attack.loss  # The search is not normalised over all keys.
    score = Attack.score

    class Options(Bayes.Options):
        """The settings in the scenario's `options` table."""

        keys: int = Field(256, ge=8, le=1 << 16)

    @override
    @torch.no_grad()
    def build_likelihood(self, text: list[Array]) -> Likelihood:
        encoder = self.secret_encoder
        frames = select_frames(text, 32, self.device)
        keys, self.diagnostics = sample_keys(encoder, frames[0, :8] if len(text) > 1 else frames[0])
        self.diagnostics["key_wrong_share"] = self._measure_wrong_key_share(frames)
        self._decoder_keys = None
        count = self.options.keys
        if not find_token_blocks(encoder, text, self.device):
            guesses = draw_stratified_keys(max(count // _BLIND_SEARCH_DIVISOR, 1), encoder.key_size)
            self._decoder_keys = guesses if keys is None else keys[:count]
            return DecoderLikelihood(self.decoder, self.system)
        if keys is None:
            keys = draw_stratified_keys(limit_key_count(count, self.vocabulary), encoder.key_size)
        keys = keys[: limit_key_count(_SMALL_KEY_FACTOR * count, self.vocabulary)]
        layout = Codebook(SecretEncoder(self.encoder), text, self.device)
        return FrameMixture(KeyedCodebooks(encoder, layout, text, keys, self.device))

    @override
    def decode(self, heard: Heard) -> Tensor:
        if self._decoder_keys is None:
            return super().decode(heard)
        return torch.stack([self._search_frame(heard, row) for row in range(len(heard.sinr))])

    def _search_frame(self, heard: Heard, row: int) -> Tensor:
        """Return the best decoding of one frame. The search ends once a key stands out."""
        assert self._decoder_keys is not None
        readings = torch.zeros(0, heard.length, dtype=torch.long)
        scores = torch.zeros(0, dtype=torch.double)
        for keys in self._decoder_keys.split(_KEYS_PER_PASS):
            tokens, new_scores = self._try_keys(
                heard.select_rows(torch.full((len(keys),), row)), keys
            )
            readings = torch.cat([readings, tokens])
            scores = torch.cat([scores, new_scores])
            deviation = (scores - scores.median()).abs().median()
            if scores.max() - scores.median() > _DECISIVE_DEVIATIONS * deviation > 0:
                break
        return readings[scores.argmax()]

    def _try_keys(self, heard: Heard, key: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoding under `key`, and [batch] its log-posterior given signal and prior."""
        tokens = self._decode_with_key(heard, key)
        symbols = self.secret_encoder(tokens, key)
        symbols = F.pad(symbols, (0, heard.symbols.shape[1] - symbols.shape[1]))
        fit = 2 * (1 + heard.sinrs) * (heard.symbols * symbols.conj()).real
        fit -= heard.sinrs * compute_energy(symbols)
        prior_nats = self.model.compute_joint_nats(tokens.numpy(force=True))
        return tokens.cpu(), fit.sum(1).cpu() - torch.from_numpy(prior_nats)

    def _decode_with_key(self, heard: Heard, key: Tensor) -> Tensor:
        tokens = self.decoder.decode(self.secret_encoder.apply_key(heard, key)).long()
        padding = (0, heard.length - tokens.shape[1])
        return F.pad(tokens, padding, value=self.vocabulary.end).to(self.device)

    def _measure_wrong_key_share(self, frames: Tensor) -> float:
        """Return the tokens that Bob decodes with a wrong key, over those with the right one."""
        encoder = self.secret_encoder
        right, wrong = torch.rand(2, len(frames), encoder.key_size)
        heard = simulate_reception(encoder(frames, right), frames.shape[1], _DIAGNOSTIC_SINR)
        heard = heard._replace(header=self.encoder.header(frames))
        is_token = frames != self.vocabulary.end
        right_count, wrong_count = (
            int(((self._decode_with_key(heard, key) == frames) & is_token).sum())
            for key in (right, wrong)
        )
        return wrong_count / right_count if right_count >= 0.2 * is_token.sum() else 0.0
