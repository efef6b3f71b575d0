"""The rebalancing loss of the paper's equations 2 to 6, and the variants in its table 2."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

# From "Anchor Loss" (Ryou et al., 2019).
_ANCHOR_GAMMA, _ANCHOR_MARGIN = 0.5, 0.05


@dataclass(frozen=True)
class ClassLoss:
    alpha: float = 0.25
    gamma: float = 2.0
    beta: float = 5.0  # 0 gives the focal loss.
    seen_weight: float | None = 0.1  # λ; None weighs all classes alike.
    p_star: float | None = None  # None takes each anchor's best score.
    rebalance_seen: bool = False
    anchor_loss: bool = False

    def variant(self, method: str) -> "ClassLoss":
        """This loss as a row of table 2 changes it."""
        return {
            "rebalancing": self,
            "all-classes": replace(self, rebalance_seen=True),
            "focal": FOCAL,
            "anchor": replace(self, beta=0, anchor_loss=True),
            "baseline-1": FOCAL,
            "baseline-2": FOCAL,
        }[method]

    def __call__(self, logits: Tensor, targets: Tensor, novel: Tensor) -> Tensor:
        """Equation 6, summed. `logits` and boolean `targets` are `[anchors, C]`; `novel` is `[C]`."""
        terms = self.terms(logits, targets, novel)
        if self.seen_weight is None:
            return terms.sum()
        return (terms.sum(0) * torch.where(novel, 1 - self.seen_weight, self.seen_weight)).sum()

    def terms(self, logits: Tensor, targets: Tensor, novel: Tensor) -> Tensor:
        """Equation 5 for every score. It works on logarithms, in at least FP32, so no score is too extreme."""
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        p = logits.sigmoid()
        log_p_t = logsigmoid(torch.where(targets, logits, -logits))
        if self.beta:
            # p* is a constant to the gradient, as in the appendix.
            p_star = p.detach().amax(1, keepdim=True) if self.p_star is None else self.p_star
            penalty = torch.log1p(p_star - p)  # equation 3
            log_p_t = log_p_t - self.beta * penalty * (targets & (novel | self.rebalance_seen))
        log_p_t = log_p_t.clamp(max=0)  # The max[0, ·]: a p_t above 1 costs nothing.
        alpha_t = torch.where(targets, p.new_tensor(self.alpha), p.new_tensor(1 - self.alpha))
        terms = -alpha_t * (-torch.expm1(log_p_t)) ** self.gamma * log_p_t
        if not self.anchor_loss:
            return terms
        # On an object's anchor, a wrong class costs more the further it scores above the right one.
        target_score = (p.detach() * targets).sum(1, keepdim=True) - _ANCHOR_MARGIN
        rivals = -alpha_t * (1 + p - target_score) ** _ANCHOR_GAMMA * log_p_t
        return torch.where(targets.any(1, keepdim=True) & ~targets & novel, rivals, terms)


FOCAL = ClassLoss(beta=0, seen_weight=None)
