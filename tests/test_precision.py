"""Choosing a card's precision by its measured rates and by what fits."""

from dataclasses import asdict, replace

import pytest
import torch
import transformers

from lrmt.jobs.core import files
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.runtime import calibration
from lrmt.jobs.runtime.device import MIB, Device
from lrmt.jobs.runtime.hardware import Hardware, open_cpu
from lrmt.jobs.runtime.matrix_rates import fast_half, matrix_rates
from lrmt.jobs.tasks.translation import self_check
from lrmt.jobs.tasks.translation.memory import Workload, plan_decoding, plan_training
from testbed import miniature

GTX_1660 = Device("cuda", "GTX 1660", None, available=5700 * MIB, overhead=440 * MIB)
TWI = Workload(longest_example=256, longest_update=4096, softmax_rows=33_024, trained_rows=None)


@pytest.mark.parametrize("noise", [0.75, 1, 1.3])
@pytest.mark.parametrize(
    ("capability", "fp16_speedup", "expected"),
    [((7, 5), 1 / 23, None), ((7, 5), 1 / 5, None), ((6, 1), 1, None), ((7, 5), 2, "fp16"), ((8, 6), 2, "bf16")],
)
def test_fp16_is_chosen_only_where_it_is_clearly_quicker(capability, fp16_speedup, expected, noise):
    assert fast_half(capability, lambda _: {"fp32": 4e12, "fp16": 4e12 * fp16_speedup * noise}) == expected


@pytest.mark.parametrize(("size", "scoring", "tight_limit"), [("600M", "fp32", "1700MiB"), ("3.3B", "fp16", "4GiB")])
def test_slow_fp16_is_used_only_for_what_does_not_fit_in_fp32(tmp_path, size, scoring, tight_limit):
    transformers.M2M100Config(**miniature.NLLB_SHAPES[size]).save_pretrained(tmp_path)

    def on_the_card(*overrides):
        return load_recipe(find_recipe("twi-direct"), overrides), BaseModel(size, tmp_path), GTX_1660

    assert plan_training(*on_the_card(), TWI).precision == "fp32"
    assert plan_decoding(*on_the_card()).precision == scoring
    assert plan_training(*on_the_card(f"memory.limit={tight_limit}"), TWI).precision == "fp16"
    assert "fp16" not in GTX_1660.precisions("auto", overflows_in_fp16=True)


@pytest.mark.parametrize(("fp16_rate", "half"), [(4e11, None), (2e13, "fp16")])
def test_a_calibration_from_version_0_3_is_judged_by_its_rates(tmp_path, fp16_rate, half):
    rates = {"fp32": 4e12, "fp16": fp16_rate}
    stored = {"device": asdict(replace(GTX_1660, fast_half="fp16")), "operations_per_second": rates}
    files.write_json(calibration._file(tmp_path), stored)
    recalled = calibration.recall_device(tmp_path)
    assert (recalled.device.fast_half, recalled.rate("fp16")) == (half, fp16_rate)


def test_a_damaged_calibration_is_measured_again(tmp_path):
    files.write_text(calibration._file(tmp_path), "{")
    calibration.remember_device(open_cpu(), tmp_path)
    assert calibration.recall_device(tmp_path).rate("fp32") > 0


def test_measuring_draws_none_of_the_runs_random_numbers():
    before = torch.get_rng_state()
    assert matrix_rates(torch.device("cpu"), ["fp32"]).keys() == {"fp32"}
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_doctor_notices_a_convolution_that_gives_nan(monkeypatch, precision):
    hardware, convolve = Hardware(torch.device("cpu"), precision), torch.nn.functional.conv1d
    assert self_check._convolution_matches(hardware)[0]

    def faulty(frames, *rest, **options):
        return convolve(frames, *rest, **options) * (torch.nan if frames.dtype == hardware.dtype else 1)

    monkeypatch.setattr(torch.nn.functional, "conv1d", faulty)
    assert not self_check._convolution_matches(hardware)[0]
