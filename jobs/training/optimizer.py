"""The optimizer: AdamW, or Muon beside it, with a learning rate schedule, gradient clipping and fp16 loss scaling."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from lrmt.jobs.core.private_api import foreach_mul_, import_bitsandbytes
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.training.muon import Muon

_EMBEDDING_RATE_BESIDE_MUON = 2.5  # At the same learning rate, AdamW's embeddings would lag behind Muon's layers.
_FIRST_LOSS_SCALE = 2.0**12
_STEPS_BETWEEN_SCALE_RISES = 100


def learning_rate(phase: Phase, step: int, steps: int) -> float:
    """Returns the rate of the update numbered `step`, from 0, in a phase of `steps` updates.

    Neither the first nor the last update is wasted at a rate of zero.
    """
    # A warm-up below 1 is a share of the phase, and otherwise it is a number of steps.
    warmup_steps = math.ceil(phase.warmup if phase.warmup >= 1 else phase.warmup * steps)
    if step < warmup_steps:
        return phase.learning_rate * (step + 1) / warmup_steps
    done = (step - warmup_steps) / (steps - warmup_steps)
    share_by_schedule = {
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - done,
        "inverse-sqrt": math.sqrt(max(1, warmup_steps) / (step + 1)),
        "constant": 1.0,
    }
    return phase.learning_rate * share_by_schedule[phase.schedule]


class Optimizer:
    """Updates `parameters` from their gradients, which must have been multiplied by `loss_scale`.

    If the phase asks for Muon, that takes the `layer_matrices` among them. AdamW takes the rest, with moments of
    `bits` bits. A parameter that has a `rate_scale` attribute learns at that multiple of the rate.
    """

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        phase: Phase,
        hardware: Hardware,
        bits: int = 32,
        layer_matrices: Sequence[nn.Parameter] = (),
    ) -> None:
        self._scales_loss = hardware.precision == "fp16"
        self.loss_scale = _FIRST_LOSS_SCALE if self._scales_loss else 1.0
        self._finite_steps = 0
        self._parameters = parameters
        self._clip_norm = phase.clip_norm
        muon_matrices = layer_matrices if phase.optimizer == "muon" else ()
        self._muon = Muon(muon_matrices, phase.weight_decay, hardware.dtype)
        groups = _adam_groups(parameters, set(muon_matrices), phase.weight_decay)
        self._adam: torch.optim.Optimizer
        if bits == 8:
            self._adam = import_bitsandbytes().optim.AdamW8bit(groups, betas=phase.betas)
        else:
            self._adam = torch.optim.AdamW(groups, betas=phase.betas, fused=True)

    def allocate(self) -> None:
        """Creates Adam's moments now, so that the memory probe finds them there. The gradients must be zero.

        Adam creates them at its first step, so this takes a step that changes nothing.
        """
        for group in self._adam.param_groups:
            group["lr"] = 0.0
        self._adam.step()
        for state in self._adam.state.values():
            state["step"] *= 0

    def step(self, rate: float) -> float:
        """Applies the gradients, and returns their norm before clipping. If it is not finite, no weight changes."""
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        norm = float(nn.utils.get_total_norm(gradients)) / self.loss_scale
        if math.isfinite(norm):
            clipping = min(1.0, self._clip_norm / (norm + 1e-6))
            foreach_mul_(gradients, clipping / self.loss_scale)
            for group in self._adam.param_groups:
                group["lr"] = rate * group.get("rate_scale", 1.0)
            self._adam.step()
            self._muon.step(rate)
        if self._scales_loss:
            self._update_loss_scale(math.isfinite(norm))
        return norm

    def state(self) -> dict[str, Any]:
        """Returns what a checkpoint must hold for `restore`."""
        return {
            "adam": self._adam.state_dict(),
            "muon": self._muon.momenta,
            "loss_scale": self.loss_scale,
            "finite_steps": self._finite_steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Continues from the result of `state`."""
        self._adam.load_state_dict(state["adam"])
        for index, momentum in enumerate(self._muon.momenta):
            momentum.copy_(state["muon"][index])
        self.loss_scale = state["loss_scale"]
        self._finite_steps = state["finite_steps"]

    def _update_loss_scale(self, is_finite: bool) -> None:
        """Halves the scale after an overflow, and doubles it after a long stretch without one."""
        if not is_finite:
            self._finite_steps = 0
            # The scale stops at 1, below which gradients would vanish. It may not be the cause of the overflow.
            self.loss_scale = max(1.0, self.loss_scale / 2)
            return
        self._finite_steps += 1
        if self._finite_steps % _STEPS_BETWEEN_SCALE_RISES == 0:
            self.loss_scale *= 2


def _adam_groups(
    parameters: Sequence[nn.Parameter], muon_matrices: set[nn.Parameter], weight_decay: float
) -> list[dict[str, Any]]:
    """Returns AdamW's parameter groups: matrices, then vectors, then each parameter that has a rate of its own."""
    usual = [each for each in parameters if each not in muon_matrices and not hasattr(each, "rate_scale")]
    matrices = {"params": [each for each in usual if each.ndim > 1], "weight_decay": weight_decay}
    if muon_matrices:
        # The matrices that Muon leaves are the embeddings and the output layer.
        matrices |= {"weight_decay": 0.0, "rate_scale": _EMBEDDING_RATE_BESIDE_MUON}
    groups = [matrices, {"params": [each for each in usual if each.ndim == 1], "weight_decay": 0.0}]
    for parameter in parameters:
        if hasattr(parameter, "rate_scale"):
            groups.append({"params": [parameter], "weight_decay": 0.0, "rate_scale": parameter.rate_scale})
    return groups
