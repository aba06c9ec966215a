"""Measuring how fast a device multiplies matrices, and choosing a card's 16-bit precision by that."""

import time
from collections.abc import Callable, Iterable, Mapping

import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_ROUNDS = 5
_SECONDS_PER_ROUND = 0.01
# Tensor cores multiply fp16 several times as fast as fp32, and cards without them are at best about as fast. The line
# lies in the gap between the two kinds, so that timing noise does not carry a card across it.
_LEAST_FP16_SPEEDUP = 1.4

Rates = Mapping[str, float]  # These are operations a second, by precision.


def fast_half(capability: tuple[int, int], measure: Callable[[Iterable[str]], Rates]) -> str | None:
    """Returns the 16-bit precision that a card computes quickly, if any. It measures only where it must."""
    # `is_bf16_supported()` also says yes on older cards, where bf16 is emulated and slow.
    if capability >= (8, 0):
        return "bf16"
    # The GTX 1660 has the same capability as the RTX 2060, but no tensor cores.
    return "fp16" if fp16_is_quicker(measure(("fp32", "fp16"))) else None


def fp16_is_quicker(rates: Rates) -> bool:
    """Returns whether the rates show a card with tensor cores, on which fp16 is worth its risks."""
    return rates["fp16"] >= _LEAST_FP16_SPEEDUP * rates["fp32"]


def matrix_rates(device: torch.device, precisions: Iterable[str]) -> dict[str, float]:
    """Returns the operations a second that the device reaches in each precision.

    The precisions take turns and each keeps its best round, because a cold start or another program only slows one.
    """
    rates = dict.fromkeys(precisions, 0.0)
    for _ in range(_ROUNDS):
        for precision, best in rates.items():
            rates[precision] = max(best, _rate(device, DTYPES[precision]))
    return rates


def _rate(device: torch.device, dtype: torch.dtype) -> float:
    """Measures at the size of one update, which leaves a large card partly idle just as training does."""
    tokens = 512
    width = 1024
    generator = torch.Generator().manual_seed(0)  # The run's own random numbers must not depend on this measurement.
    hidden = torch.rand(tokens, width, generator=generator).to(device, dtype)
    weight = torch.rand(2 * width, width, generator=generator).to(device, dtype)
    products_per_wait = 1 if device.type == "cpu" else 16
    products = 0
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < _SECONDS_PER_ROUND or not products:
        for _ in range(products_per_wait):
            product = hidden @ weight.t()
        float(product[0, 0])  # This waits for the device.
        products += products_per_wait
    return products * 2 * tokens * weight.numel() / seconds
