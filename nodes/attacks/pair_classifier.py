"""A classifier of frames that needs no tuning: it selects its features on held-out frames."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from .frame_statistics import Features, compute_energy, iter_symbol_features

_SHRINKAGES = (0.0, 2.0, 3.5)  # Soft thresholds on a feature's z-score.
_VALIDATION_SHARE = 1 / 3
_MIN_T_STATISTIC = 3.0  # A score joins the ensemble if its validation means differ by this much.


class Observations(NamedTuple):
    """All that one receiver knows of some frames."""

    symbols: Tensor
    """[frames, n] complex, with unit mean energy whatever the SINR."""
    side_information: Tensor
    """[frames, n] the size and the header."""
    model_scores: Tensor
    """[frames, messages] the log-likelihoods under the known encoder."""
    reliabilities: Tensor
    """[frames] the signal's share of the energy."""

    @classmethod
    def concatenate_batches(cls, batches: list[Self]) -> Self:
        """Return the frames of all `batches`, with shorter frames padded with zeros."""
        size = max(batch.symbols.shape[1] for batch in batches)
        padded = (
            batch._replace(symbols=F.pad(batch.symbols, (0, size - batch.symbols.shape[1])))
            for batch in batches
        )
        return cls(*map(torch.cat, zip(*padded, strict=True)))

    def list_features(self, length: int) -> list[Features]:
        """Return every family of features, for frames that carry `length` positions."""
        return [
            Features(self.side_information),
            Features(self.model_scores),
            *iter_symbol_features(self.symbols, length),
        ]


def split_scores(scores: Tensor) -> Tensor:
    """Return whether each of `scores` [..., frames] is above their winsorised mean.

    The threshold needs no labels, so it follows a change of SNR.
    """
    low, high = scores.quantile(scores.new_tensor([0.1, 0.9]), -1, keepdim=True)
    return scores > scores.clamp(low, high).mean(-1, keepdim=True)


class _Scorer:
    """Scores that are higher for the second message of a pair: one for each family and shrinkage.

    Each is a soft-thresholded difference of the class means, except the last, which compares the
    frame with its nearest training frame of each class and so detects a small key space.
    """

    def __init__(self, weights: list[Tensor], exemplars: list[Tensor]) -> None:
        self._weights = weights
        self._exemplars = exemplars

    def compute_scores(self, features: list[Features], symbols: Tensor, rows: Tensor) -> Tensor:
        """Return [scores, rows]."""
        scores = [
            family.apply_weights(rows, weights)
            for family, weights in zip(features, self._weights, strict=True)
        ]
        first, second = (
            F.pad(compute_energy(symbols[rows] @ exemplars.mH), (0, 1)).amax(1)
            for exemplars in self._exemplars
        )
        return torch.cat([*scores, (second - first)[None]]).nan_to_num(0, 0, 0)


class PairClassifier:
    """The best classifier found for any pair of the messages in some labelled frames."""

    def __init__(self, observations: Observations, labels: Tensor, length: int) -> None:
        """Fit to `observations`, whose messages have the indices `labels` [frames]."""
        self._length = length
        self._size = observations.symbols.shape[1]
        features = observations.list_features(length)
        is_validation = torch.arange(len(labels)) % round(1 / _VALIDATION_SHARE) == 0
        self.accuracy = -1.0
        """On the validation frames, where it was selected, so it is biased upwards."""
        for pair, scorer in _iter_scorers(observations, features, labels, ~is_validation):
            rows = (is_validation & torch.isin(labels, torch.tensor(pair))).nonzero()[:, 0]
            rows = rows if len(rows) else torch.arange(len(labels))
            scores = scorer.compute_scores(features, observations.symbols, rows)
            mixture, accuracy = _select_mixture(scores, labels[rows] == pair[1])
            if accuracy > self.accuracy:
                self.accuracy = accuracy
                self.pair = pair
                self._scorer = scorer
                self._mixture = mixture

    def classify_frames(self, observations: Observations) -> Tensor:
        """Return [frames] whether each carries the second message of `pair`."""
        symbols = F.pad(observations.symbols, (0, self._size - observations.symbols.shape[1]))
        features = observations._replace(symbols=symbols).list_features(self._length)
        scores = self._scorer.compute_scores(features, symbols, torch.arange(len(symbols)))
        return split_scores(self._mixture @ scores)


def _iter_scorers(
    observations: Observations, features: list[Features], labels: Tensor, is_training: Tensor
) -> Iterator[tuple[tuple[int, int], _Scorer]]:
    class_rows = [
        (is_training & (labels == label)).nonzero()[:, 0]
        for label in range(observations.model_scores.shape[1])
    ]
    frame_weights = [
        F.normalize(observations.reliabilities[rows], 1, 0, 1e-30) for rows in class_rows
    ]
    moments = [
        list(map(family.compute_moments, class_rows, frame_weights, strict=True))
        for family in features
    ]
    for pair in itertools.combinations(range(len(class_rows)), 2):
        # A weighted mean has the variance of one frame times the sum of the squared weights.
        variance_factor = sum(float(frame_weights[label].square().sum()) for label in pair)
        weights = [
            _fit_weights(by_class[pair[0]], by_class[pair[1]], variance_factor)
            for by_class in moments
        ]
        yield pair, _Scorer(weights, [observations.symbols[class_rows[label]] for label in pair])


def _fit_weights(
    first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor], variance_factor: float
) -> Tensor:
    """Return [shrinkages, features], from each class's means and mean squared magnitudes."""
    difference = second[0] - first[0]
    square = (first[1] + second[1]) / 2
    variance = square - (compute_energy(first[0]) + compute_energy(second[0])) / 2
    variance = variance.clamp(min=0) + 1e-4 * square + 1e-12
    inverse_z_scores = (variance * variance_factor / (compute_energy(difference) + 1e-30)).sqrt()
    factors = (1 - torch.tensor(_SHRINKAGES)[:, None] * inverse_z_scores).clamp(min=0)
    return difference * (factors / variance)


def _select_mixture(scores: Tensor, is_second: Tensor) -> tuple[Tensor, float]:
    """Return the weights [scores] of the best score or of their ensemble, and its accuracy."""
    centred = scores - scores.mean(1, keepdim=True)
    deviations = centred.square().mean(1).sqrt().clamp(min=1e-20)
    signs = is_second.float() - is_second.float().mean()
    correlations = centred / deviations[:, None] @ F.normalize(signs, dim=0) / len(signs) ** 0.5
    is_significant = correlations * len(signs) ** 0.5 > _MIN_T_STATISTIC
    ensemble = is_significant * correlations / (1.01 - correlations.square())
    mixtures = torch.cat([ensemble[None], torch.eye(len(scores))]) / deviations
    accuracies = (split_scores(mixtures @ scores) == is_second).float().mean(1)
    return mixtures[accuracies.argmax()], float(accuracies.max())
