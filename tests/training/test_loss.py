import math

import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from asd_edge.training.loss import FOCAL, ClassLoss

NOVEL = torch.tensor([False, True, True])


def case(scores, label):
    return torch.logit(torch.tensor([scores], dtype=torch.float64)), torch.arange(3)[None] == label


def equation_5(p, is_target, p_star, beta, alpha=0.25, gamma=2):
    p_t = p / (1 + p_star - p) ** beta if is_target else 1 - p
    return max(0, -(alpha if is_target else 1 - alpha) * (1 - p_t) ** gamma * math.log(p_t))


def test_a_value_worked_out_on_paper():
    # p_t = 0.2 / 1.4^5 = 0.0371869, and 0.25 × 0.9628131² × 3.2917991 = 0.762882.
    assert ClassLoss().terms(*case([0.6, 0.2, 0.1], 1), NOVEL)[0, 1] == pytest.approx(0.762882, abs=1e-6)


@pytest.mark.parametrize("scores", [[0.6, 0.2, 0.1], [0.1, 0.9, 0.3], [0.01, 0.02, 0.98]])
@pytest.mark.parametrize("label", [-1, 0, 1])
@pytest.mark.parametrize("p_star", [None, 0.3, 1.0])
@pytest.mark.parametrize("all_classes", [False, True])
def test_equations_5_and_6(scores, label, p_star, all_classes):
    seen, *novel = (
        equation_5(p, c == label, p_star or max(scores), 5 * (c > 0 or all_classes)) for c, p in enumerate(scores)
    )
    loss = ClassLoss(p_star=p_star, rebalance_seen=all_classes)
    assert loss(*case(scores, label), NOVEL) == pytest.approx(0.1 * seen + 0.9 * sum(novel), rel=1e-6)


def test_beta_0_is_the_focal_loss():
    generator = torch.Generator().manual_seed(0)
    logits, targets = 4 * torch.randn(50, 3, generator=generator), torch.rand(50, 3, generator=generator) < 0.3
    assert torch.allclose(FOCAL.terms(logits, targets, NOVEL), sigmoid_focal_loss(logits, targets.float()), atol=1e-6)


@pytest.mark.parametrize("scores", [[0.6, 0.2, 0.1], [0.1, 0.7, 0.3]])
def test_the_gradient_holds_p_star_constant_and_matches_differences_and_the_appendix(scores):
    logits, targets = case(scores, 1)
    logits.requires_grad_()
    (p0, p, _), s, a, b, g = scores, max(scores), 0.25, 5, 2
    assert torch.autograd.gradcheck(lambda x: ClassLoss(p_star=s)(x, targets, NOVEL), logits)
    dynamic, fixed = (
        torch.autograd.grad(ClassLoss(p_star=v).terms(logits, targets, NOVEL).sum(), logits)[0] for v in (None, s)
    )
    assert torch.allclose(dynamic, fixed)
    q = 1 - p + s
    bracket = g * p * math.log(p) + (1 - b * g * math.log(q)) * p - q**b
    positive = a * ((b - 1) * p + s + 1) * (1 - p / q**b) ** g * bracket / (p * (p - s - 1) * (p - q**b))
    negative = (1 - a) * (p0**g / (1 - p0) - g * math.log(1 - p0) * p0 ** (g - 1))
    assert dynamic[0, :2].tolist() == pytest.approx([negative * p0 * (1 - p0), positive * p * (1 - p)])


def test_anchor_loss_punishes_a_rival_by_its_lead():
    terms = ClassLoss().variant("anchor").terms(*case([0.6, 0.2, 0.7], 1), NOVEL)[0]
    assert terms[2] == pytest.approx(-0.75 * (1 + 0.7 - 0.15) ** 0.5 * math.log(0.3))
    assert terms[:2].tolist() == pytest.approx([equation_5(0.6, False, 0, 0), equation_5(0.2, True, 0, 0)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("loss", [ClassLoss(), ClassLoss(p_star=0.3), ClassLoss().variant("anchor")])
def test_extreme_half_precision_logits_stay_finite(dtype, loss):
    logits = torch.tensor([[6e4, -6e4, 0], [-6e4, 6e4, 6e4], [-30, -30, -30]], dtype=dtype, requires_grad=True)
    value = loss(logits, torch.tensor([[False, True, False]] * 3), NOVEL)
    value.backward()
    assert value.isfinite() and logits.grad.isfinite().all() and logits.grad[0, 1] < 0
