"""Cards and drivers that the installed torch cannot use. nvidia-smi is a script that answers as the real one does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lrmt import api
from lrmt.db.models import Role
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.runtime.cards import Card, find_card
from lrmt.jobs.runtime.hardware import open_device, require_card_support
from lrmt.jobs.runtime.torch_builds import BUILDS, TORCH_VERSION, Build, explain_misfit, fitting_build
from lrmt.scheduler.settings import Settings
from lrmt.worker.card_check import require_usable_card
from lrmt.worker.devices import find_device, machine_id, try_lock
from lrmt.worker.presence import announce, service_machine

ROOT = Path(__file__).parent.parent
CU130, CU126, CU129 = BUILDS
GTX_1060 = Card("GPU-1060", "NVIDIA GeForce GTX 1060 6GB", "580.95.05", (6, 1))
RTX_2060 = Card("GPU-2060", "NVIDIA GeForce RTX 2060", "550.144.03", (7, 5))
RTX_5060 = Card("GPU-5060", "NVIDIA GeForce RTX 5060", "580.95.05", (12, 0))

pytestmark = pytest.mark.skipif(torch.backends.mps.is_available(), reason="Macs have no NVIDIA cards")
without_a_real_card = pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="torch might find the real card")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return lambda body: write_script(tmp_path / "bin/nvidia-smi", body)


@pytest.fixture
def plug_in(nvidia_smi):
    def plug_in(*cards):
        rows = [
            f"{index}, {card.uuid}, {card.name}, {card.driver}, {card.capability[0]}.{card.capability[1]}"
            for index, card in enumerate(cards)
        ]
        nvidia_smi("\n".join(f"echo '{row}'" for row in rows))

    return plug_in


def package_of_torch(folder, cuda):
    """A torch that tells its version but cannot be imported."""
    (folder / "torch").mkdir(parents=True)
    (folder / "torch/__init__.py").write_text("raise SystemExit('torch was imported')")
    (folder / "torch/version.py").write_text(f"cuda = {cuda!r}")
    return folder


@pytest.mark.parametrize(
    ("capability", "driver", "tag"),
    [
        ((7, 5), "580.95.05", "cu130"),
        ((7, 5), "550.144.03", "cu126"),
        ((8, 9), "535.230.02", "cu126"),
        ((6, 1), "580.95.05", "cu126"),
        ((12, 0), "580.95.05", "cu130"),
        ((12, 0), "572.16", "cu129"),
        ((7, 5), "470.256.02", None),
        ((3, 5), "580.95.05", None),
    ],
)
def test_the_build_that_fits_a_card_and_its_driver(capability, driver, tag):
    build = fitting_build(Card("GPU-1", "card", driver, capability))
    assert (build.tag if build else None) == tag


def test_the_table_of_builds_is_that_of_the_pinned_torch():
    assert f"torch=={TORCH_VERSION}\n" in (ROOT / "constraints.txt").read_text()
    if torch.__version__.startswith(TORCH_VERSION):
        for build in BUILDS:
            published = torch.cuda.PYTORCH_RELEASES_CODE_CC[build.cuda]["x86_64"]
            assert set(build.architectures) == {f"sm_{number}" for number in published}


def test_only_ptx_runs_on_a_later_generation():
    assert not Build("12.8", ("sm_90a",)).has_kernels_for(RTX_5060)
    assert Build("12.8", ("sm_90", "compute_90")).has_kernels_for(RTX_5060)


@pytest.mark.parametrize(
    ("build", "card", "cause", "tag"),
    [
        (CU130, RTX_2060, "needs driver 580", "cu126"),
        (CU130, GTX_1060, "no kernels", "cu126"),
        (CU126, RTX_5060, "no kernels", "cu130"),
        (Build(None, ()), RTX_5060, "without CUDA", "cu130"),
    ],
)
def test_a_step_names_the_driver_and_the_command(plug_in, monkeypatch, build, card, cause, tag):
    plug_in(card)
    monkeypatch.setattr(torch.version, "cuda", build.cuda)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(build.architectures))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cause == "no kernels")
    with pytest.raises(InputError, match=f"{card.name} with NVIDIA driver {card.driver}: .*{cause}") as refusal:
        open_device(None)
    assert str(refusal.value).endswith(f"pip install --torch-backend {tag} torch=={TORCH_VERSION}+{tag}")


def test_a_build_from_another_source_is_judged_by_its_own_kernels(plug_in, monkeypatch):
    plug_in(GTX_1060)
    monkeypatch.setattr(torch.version, "cuda", "12.9")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_60", "sm_120"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    require_card_support()


def test_a_driver_too_old_for_any_build_must_be_updated(nvidia_smi):
    nvidia_smi('case "$1" in *compute_cap*) exit 2;; esac; echo "0, GPU-1, GeForce RTX 2060, 470.256.02"')
    assert "update its driver to 525 or newer" in explain_misfit(CU130, find_card())


def test_a_driver_that_awaits_a_restart_is_refused(nvidia_smi):
    nvidia_smi("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    assert find_device() == "cpu"
    for attempt in (lambda: require_usable_card(Settings.from_environment()), lambda: open_device(None)):
        with pytest.raises(InputError, match=r"version mismatch.*Restart"):
            attempt()


def test_cuda_visible_devices_chooses_the_card_or_the_cpu(plug_in, monkeypatch):
    plug_in(GTX_1060, RTX_2060)
    for chosen, card in {"1": RTX_2060, "GPU-20,0": RTX_2060, "0": GTX_1060, "-1": None, "": None}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
        assert find_card() == card
    require_usable_card(Settings.from_environment())
    assert open_device(None).kind == "cpu"


@without_a_real_card
@pytest.mark.slow
def test_doctor_fails_even_while_a_step_holds_the_card(plug_in):
    plug_in(RTX_2060)
    with try_lock(Settings.from_environment().lock_folder, RTX_2060.uuid):
        device = api.doctor()[-1]
    assert (device["check"], device["outcome"]) == ("device", "failed")
    assert RTX_2060.driver in device["detail"]
    assert "--torch-backend cu126" in device["detail"]


@without_a_real_card
@pytest.mark.slow
def test_with_a_broker_only_work_for_this_card_is_refused(plug_in, monkeypatch):
    plug_in(RTX_2060)
    monkeypatch.setenv("LRMT_BROKER_URL", "memory://")
    settings = Settings.from_environment()
    require_usable_card(settings)
    with settings.open_database().transaction() as session:
        announce(session, service_machine(settings), os.getpid(), Role.WORKER, RTX_2060.uuid)
    with pytest.raises(InputError, match=RTX_2060.driver):
        require_usable_card(settings)
    with settings.open_database().transaction() as session:
        announce(
            session,
            service_machine(settings).replace(machine_id(settings.lock_folder), "another"),
            1,
            Role.WORKER,
            "GPU-elsewhere",
        )
    require_usable_card(settings)


@pytest.mark.slow
def test_a_build_that_fits_is_accepted_without_importing_torch(plug_in, tmp_path):
    plug_in(RTX_2060)
    path = [str(package_of_torch(tmp_path / "packages", "12.6")), str(ROOT / ".typing")]
    program = "from lrmt.worker.card_check import check_card; check_card()"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": os.pathsep.join(path)}, check=True)


@pytest.mark.parametrize(("card", "installed"), [(RTX_2060, "cu126"), (GTX_1060, "cu126"), (RTX_5060, None)])
@pytest.mark.slow
def test_make_demo_first_installs_a_build_that_fits(plug_in, tmp_path, card, installed):
    plug_in(card)
    for name in ("Makefile", ".typing", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).symlink_to(ROOT / name)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    packages = next(tmp_path.glob(".venv/lib/*/site-packages"))
    for installer in ("pip", "uv"):
        (packages / f"{installer}.py").write_text("import sys; print('installer:', *sys.argv[1:])")
    write_script(tmp_path / ".venv/bin/lrmt-jobs", "true")
    done = subprocess.run(["make", "-s", "demo"], cwd=tmp_path, capture_output=True, text=True, check=True)
    *before, last = [line for line in done.stdout.splitlines() if line.startswith("installer:")]
    assert last.endswith("-e .")
    assert [line.split()[-1] for line in before] == (["uv", f"torch=={TORCH_VERSION}+{installed}"] if installed else [])


def test_the_image_serves_turing_to_rtx_50_and_says_how_to_rebuild_it_for_other_cards(monkeypatch):
    dockerfile = (ROOT / "docker/Dockerfile").read_text()
    build = next(each for each in BUILDS if f"ARG TORCH_BACKEND={each.tag}\n" in dockerfile)
    assert build.fits(RTX_2060)
    assert build.fits(RTX_5060)
    assert "ENV LRMT_IN_CONTAINER=1" in dockerfile
    monkeypatch.setenv("LRMT_IN_CONTAINER", "1")
    assert "LRMT_TORCH_BUILD=cu126" in explain_misfit(build, GTX_1060)
