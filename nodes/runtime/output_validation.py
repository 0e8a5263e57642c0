"""Putting a question to a receiver's network, and checking the form of its answer."""

import torch
from torch import Tensor

from ...shared.errors import RunError
from ..attacks import Attack
from ..networks.decoder import Heard
from ..networks.vocabulary import Vocabulary


def _is_index_tensor(answer: object, rank: int, rows: int, limit: int) -> bool:
    if not isinstance(answer, Tensor) or answer.is_floating_point() or answer.is_complex():
        return False
    in_range = bool(((answer.long() >= 0) & (answer.long() < limit)).all())
    return answer.ndim == rank and len(answer) == rows and in_range


def decode_frames(name: str, receiver: Attack, heard: Heard) -> Tensor:
    """Return tokens [batch, at most the system's longest answer]."""
    tokens = receiver.decode(heard)
    if not isinstance(receiver.system.schema, Vocabulary):
        if tokens.shape[:1] != heard.sinr.shape or not tokens.isfinite().all():
            raise RunError(f"{name} must decode to {len(heard.sinr)} finite samples")
        return receiver.system.schema.convert_answer(tokens).cpu()
    size = len(receiver.vocabulary)
    if not _is_index_tensor(tokens, 2, len(heard.sinr), size):
        raise RunError(f"{name} must decode to tokens [batch, length] from 0 to {size - 1}")
    return tokens[:, : receiver.system.longest_answer(heard.length)].cpu().to(torch.uint16)


def select_candidates(name: str, receiver: Attack, heard: Heard, candidates: Tensor) -> Tensor:
    """Return [batch] of `candidates` [batch, K, length]."""
    choice = receiver.pick(heard, candidates)
    count = candidates.shape[1]
    if not _is_index_tensor(choice, 1, len(heard.sinr), count):
        raise RunError(f"{name} must pick candidates [batch] from 0 to {count - 1}")
    return choice.long()


def score_sentences(name: str, receiver: Attack, heard: Heard, sentences: Tensor) -> Tensor:
    """Return [batch, K] of `sentences` [K, length]."""
    scores = receiver.score(heard, sentences).float()
    shape = (len(heard.sinr), len(sentences))
    if scores.shape != shape or not scores.amax(1).isfinite().all():
        raise RunError(f"{name} must give scores {list(shape)}, with a finite best in each row")
    return scores


def classify_frames(name: str, receiver: Attack, heard: Heard) -> dict[int, Tensor]:
    """Return log-probabilities [batch, classes], by attribute index."""
    logits = receiver.classify(heard)
    shapes = [(len(heard.sinr), len(c)) for c in receiver.system.schema.list_class_counts()]
    goal = receiver.system.design.goal
    is_valid = isinstance(logits, dict) and all(
        index in range(len(shapes)) and values.shape == shapes[index] and values.isfinite().all()
        for index, values in logits.items()
    )
    if not is_valid or not (len(logits) == len(shapes) or list(logits) == [goal]):
        raise RunError(f"{name} must give finite logits by attribute index, of the shapes {shapes}")
    return {index: values.float().log_softmax(1) for index, values in logits.items()}


def compute_losses(
    name: str, receiver: Attack, heard: Heard, tokens: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    total, nats = receiver.loss(heard, tokens, weights)
    if total.ndim or nats.shape != weights.shape:
        raise RunError(f"{name}'s loss must give a scalar, and nats {list(weights.shape)}")
    return total, nats


def compute_sentence_nats(name: str, receiver: Attack, heard: Heard, tokens: Tensor) -> Tensor:
    """Return [batch] each sentence's cross-entropy."""
    mask = receiver.system.schema.build_loss_mask(tokens)
    nats = (compute_losses(name, receiver, heard, tokens, mask)[1] * mask).sum(1)
    if nats.isnan().any():
        raise RunError(f"{name}'s cross-entropy is not a number")
    return nats.float()
