"""A network's optimiser, with state that can be saved and restored exactly."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ...shared.arrays import Arrays
from ...shared.errors import RunError
from ...shared.scenario.config import TrainingConfig
from ..networks.weights import export_state

_BETAS = (0.9, 0.98)
_MUON_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def require_finite(value: Tensor, what: str) -> None:
    if not value.isfinite():
        raise RunError(f"the {what} is not finite; a lower learning rate may help")


def _apply_muon(weight: Tensor, gradient: Tensor, momentum: Tensor, learning_rate: float) -> None:
    """Take a step along the orthogonalised momentum, of AdamW's typical size (Jordan et al., 2024).

    `torch.optim.Muon` takes only matrices, and computes in bf16, which most CPUs emulate.
    """
    momentum.lerp_(gradient, 1 - _MUON_MOMENTUM)
    update = gradient.lerp(momentum, _MUON_MOMENTUM).flatten(1)
    is_tall = len(update) > update.shape[1]
    update = (update.T if is_tall else update) / (update.norm() + 1e-12)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(5):
        gram = update @ update.T
        update = update.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), update, beta=linear
        )
    step = learning_rate * 0.2 * update.shape[1] ** 0.5
    weight.sub_((update.T if is_tall else update).reshape(weight.shape), alpha=step)


class Optimizer:
    """Calls AdamW's functional form, since the class imports a compiler that takes seconds."""

    def __init__(
        self,
        network: nn.Module,
        config: TrainingConfig,
        state: Arrays,
        pool: Callable[[list[Tensor]], None] | None = None,
    ) -> None:
        """Restore any saved `state`. `pool` adds the other chains' gradients in place."""
        self._network = network
        self._config = config
        self._pool = pool
        self._memory: dict[str, Tensor] = {}
        for name, weight in network.named_parameters():
            for kind, like in (
                ("mean", weight),
                ("square", weight),
                ("steps", weight.new_zeros(())),
            ):
                saved = state.get(f"{kind}/{name}")
                self._memory[f"{kind}/{name}"] = (
                    torch.zeros_like(like)
                    if saved is None
                    else torch.empty_like(like).copy_(torch.tensor(saved))
                )

    def export_state(self, optimizer: bool) -> Arrays:
        memory = self._memory if optimizer else {}
        return export_state(self._network) | {
            name: t.contiguous().numpy(force=True) for name, t in memory.items()
        }

    @torch.no_grad()
    def update_weights(self, learning_rate: float) -> None:
        weights = {name: p for name, p in self._network.named_parameters() if p.grad is not None}
        gradients = [p.grad for p in weights.values() if p.grad is not None]
        if not gradients:  # A system may learn at one end only.
            return
        if self._pool:
            self._pool(gradients)
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        require_finite(norm, "gradient")
        excess = (
            (norm / self._config.clip).clamp(min=1) if self._config.clip else torch.ones_like(norm)
        )
        if self._config.optimizer == "sgd":
            for weight, gradient in zip(weights.values(), gradients, strict=True):
                weight.sub_(gradient, alpha=learning_rate / float(excess))
        else:
            if self._config.optimizer == "muon":
                for name in [name for name, weight in weights.items() if weight.ndim == 4]:
                    weight = weights.pop(name)
                    assert weight.grad is not None
                    _apply_muon(
                        weight, weight.grad / excess, self._memory[f"mean/{name}"], learning_rate
                    )
                gradients = [p.grad for p in weights.values() if p.grad is not None]
            means, squares, steps = (
                [self._memory[f"{kind}/{name}"] for name in weights]
                for kind in ("mean", "square", "steps")
            )
            adamw(
                list(weights.values()),
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                grad_scale=excess,
                amsgrad=False,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                lr=learning_rate,
                weight_decay=self._config.weight_decay,
                eps=1e-8,
                maximize=False,
            )
        self._network.zero_grad()
