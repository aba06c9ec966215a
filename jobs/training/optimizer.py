"""AdamW, or Muon beside it, with a schedule, clipping and, in fp16, loss scaling."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.runtime.bitsandbytes_import import import_bitsandbytes
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.training.muon import Muon

_TABLES_BESIDE_MUON = {"weight_decay": 0.0, "rate_scale": 2.5}  # at the same rate, embeddings lag behind the layers
_FIRST_LOSS_SCALE = 2.0**12
_STEPS_BETWEEN_SCALE_RISES = 100


def learning_rate(phase: Phase, step: int, steps: int) -> float:
    """For the update numbered `step`, from 0. Neither the first nor the last update is wasted at zero."""
    warmup = math.ceil(phase.warmup * (1 if phase.warmup >= 1 else steps))
    if step < warmup:
        return phase.learning_rate * (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    shares = {
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - done,
        "inverse-sqrt": math.sqrt(max(1, warmup) / (step + 1)),
        "constant": 1.0,
    }
    return phase.learning_rate * shares[phase.schedule]


class Optimizer:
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
        matrices = layer_matrices if phase.optimizer == "muon" else ()
        self._muon = Muon(matrices, phase.weight_decay, hardware.dtype)
        taken = set(matrices)
        usual = [each for each in parameters if each not in taken and not hasattr(each, "rate_scale")]
        for_tables = _TABLES_BESIDE_MUON if matrices else {"weight_decay": phase.weight_decay}
        groups = [
            {"params": [each for each in usual if each.ndim > 1], **for_tables},
            {"params": [each for each in usual if each.ndim == 1], "weight_decay": 0.0},
            *(
                {"params": [each], "weight_decay": 0.0, "rate_scale": each.rate_scale}
                for each in parameters
                if hasattr(each, "rate_scale")
            ),
        ]
        self._adam: torch.optim.Optimizer
        if bits == 8:
            self._adam = import_bitsandbytes().optim.AdamW8bit(groups, betas=phase.betas)
        else:
            self._adam = torch.optim.AdamW(groups, betas=phase.betas, fused=True)

    def allocate(self) -> None:
        """Adam creates its moments at its first step. Take an empty one, so that the memory probe finds them there."""
        for group in self._adam.param_groups:
            group["lr"] = 0.0
        self._adam.step()
        for state in self._adam.state.values():
            state["step"] *= 0

    def step(self, rate: float) -> float:
        """Apply the gradients and return their norm before clipping. If it is not finite, nothing changes."""
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        norm = float(nn.utils.get_total_norm(gradients)) / self.loss_scale
        if math.isfinite(norm):
            torch._foreach_mul_(gradients, min(1.0, self._clip_norm / (norm + 1e-6)) / self.loss_scale)
            for group in self._adam.param_groups:
                group["lr"] = rate * group.get("rate_scale", 1.0)
            self._adam.step()
            self._muon.step(rate)
        if self._scales_loss:
            self._rescale(math.isfinite(norm))
        return norm

    def state(self) -> dict[str, Any]:
        scaling = {"loss_scale": self.loss_scale, "finite_steps": self._finite_steps}
        return {"adam": self._adam.state_dict(), "muon": self._muon.momenta, **scaling}

    def restore(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for index, momentum in enumerate(self._muon.momenta):
            momentum.copy_(state["muon"][index])
        self.loss_scale, self._finite_steps = state["loss_scale"], state["finite_steps"]

    def _rescale(self, finite: bool) -> None:
        self._finite_steps = self._finite_steps + 1 if finite else 0
        if not finite:
            # An overflow going forward is not the scale's fault, and below 1 gradients would vanish.
            self.loss_scale = max(1.0, self.loss_scale / 2)
        elif self._finite_steps % _STEPS_BETWEEN_SCALE_RISES == 0:
            self.loss_scale *= 2
