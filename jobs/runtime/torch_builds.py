"""Which build of torch suits a card and its driver.

This needs only the standard library, because `make demo` runs it to install that build before anything else.
"""

import importlib.util
import os
import runpy
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lrmt.jobs.runtime.cards import CPU_ADVICE, Card, DriverError, find_card

TORCH_VERSION = "2.13.0"  # This is the version in constraints.txt, and the one that `BUILDS` describes.
_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # By CUDA's major version, from NVIDIA's compatibility guide.


@dataclass(frozen=True)
class Build:
    """One build of torch."""

    cuda: str | None  # This is CUDA's version, such as 12.6, or None for a build without CUDA.
    architectures: tuple[str, ...]  # These are written as `torch.cuda.get_arch_list` gives them.

    @property
    def tag(self) -> str:
        """The suffix of the build's version, such as cu126."""
        return "cu" + self.cuda.replace(".", "") if self.cuda else "cpu"

    @property
    def least_driver(self) -> int:
        """The oldest series of driver that runs the build, or 0 if that is not known."""
        return _LEAST_DRIVER.get(int(self.cuda.partition(".")[0]), 0) if self.cuda else 0

    def has_kernels_for(self, card: Card) -> bool:
        """Returns whether the build has code that the card can run.

        Machine code (sm_) runs on later cards of its own generation, and PTX (compute_) on every later card.
        """
        if card.capability is None:
            return True  # We do not refuse a card on a guess.
        for architecture in self.architectures:
            kind, _, number = architecture.partition("_")
            built_for = divmod(int(number.rstrip("af")), 10)
            if built_for <= card.capability and (kind == "compute" or built_for[0] == card.capability[0]):
                return True
        return False

    def fits(self, card: Card) -> bool:
        """Returns whether the build works with both the card and its driver."""
        return bool(self.cuda) and card.driver_series >= self.least_driver and self.has_kernels_for(card)


# The published builds, in order of preference, from `torch.cuda.PYTORCH_RELEASES_CODE_CC`. pip installs the first.
BUILDS = (
    Build("13.0", ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")),
    Build("12.6", ("sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90")),
    Build("12.9", ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")),
)


def fitting_build(card: Card) -> Build | None:
    """Returns the preferred published build for the card and its driver, or None if none works."""
    return next((build for build in BUILDS if build.fits(card)), None)


def installed_build() -> Build | None:
    """Reads torch's version without importing torch. A build that is not in `BUILDS` has no known architectures."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        return None
    cuda = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["cuda"]
    return next((build for build in BUILDS if build.cuda == cuda), Build(cuda, ()))


def explain_misfit(build: Build, card: Card) -> str:
    """Says why the build cannot use the card, and what to do about it."""
    subject = f"torch cannot use the {card.name} with NVIDIA driver {card.driver}"
    if not build.cuda:
        cause = "the installed torch was built without CUDA"
    elif card.driver_series < build.least_driver:
        cause = f"the installed torch, built for CUDA {build.cuda}, needs driver {build.least_driver} or newer"
    elif build.architectures and not build.has_kernels_for(card):
        cause = f"the installed torch, built for CUDA {build.cuda}, has no kernels for this card"
    else:
        return (
            f"{subject}: CUDA does not start, though the installed torch suits both. Restart the computer, and if that "
            f"does not help, install the driver again. {CPU_ADVICE}"
        )
    return f"{subject}: {cause}. {CPU_ADVICE} {_remedy(card)}"


def install_command(build: Build) -> str:
    """Returns the shell command that installs the build. It uses uv, which knows where each build is published."""
    python = shlex.quote(sys.executable)
    torch = f"torch=={TORCH_VERSION}+{build.tag}"
    return f"{python} -m pip install uv && {python} -m uv pip install --torch-backend {build.tag} {torch}"


def _remedy(card: Card) -> str:
    """Says how to make the card usable. A command comes last and on its own line, so that it is easy to copy."""
    if build := fitting_build(card):
        if os.environ.get("LRMT_IN_CONTAINER"):
            return f"To use the card, put LRMT_TORCH_BUILD={build.tag} in .env, and run:\ndocker compose up -d --build"
        return f"To use the card, install a build that fits:\n{install_command(build)}"
    if drivers := [build.least_driver for build in BUILDS if build.has_kernels_for(card)]:
        return f"To use the card, update its driver to {min(drivers)} or newer, and run `lrmt-jobs doctor`."
    return f"No build of torch {TORCH_VERSION} supports this card."


def install_fitting_build() -> None:
    """Installs a build of torch that suits the card, and exits with the installer's status.

    It does nothing if the installed build fits, or the one that pip will install. It also does nothing if no build
    can work, which `submit` reports later.
    """
    try:
        card = find_card()
    except DriverError:
        return
    present = installed_build() or BUILDS[0]
    if card and not present.fits(card) and (build := fitting_build(card)):
        print(f"Installing torch for CUDA {build.cuda}, for the {card.name} with driver {card.driver}.", flush=True)
        sys.exit(subprocess.call(install_command(build), shell=True))


if __name__ == "__main__":
    install_fitting_build()
