"""The loss of a classifier that is scored by balanced accuracy."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .schema import SampleSchema


def compute_attribute_loss(
    logits: dict[int, Tensor], labels: Tensor | None, weights: Tensor, schema: SampleSchema
) -> tuple[Tensor, Tensor]:
    """Return the class-balanced loss summed with `weights`, and each frame's plain one.

    `logits` [batch, classes] are by attribute. Both results are means over the attributes of the
    cross-entropy over its value at chance, and the second is expanded to the shape of `weights`.
    """
    assert labels is not None
    balanced = []
    plain = []
    for index, attribute_logits in logits.items():
        counts = torch.from_numpy(schema.list_class_counts()[index]).to(weights)
        nats = F.cross_entropy(
            attribute_logits.float(), labels[:, index], ignore_index=-1, reduction="none"
        )
        plain.append(nats / math.log(len(counts)))
        balanced.append(plain[-1] * (counts.mean() / counts)[labels[:, index]])
    total = torch.stack(balanced).mean(0) @ weights.sum(1)
    return total, torch.stack(plain).mean(0)[:, None].expand_as(weights)
