import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_source_folder_is_in_the_wheel():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {
        path.parent.relative_to(ROOT)
        for top in setuptools["package-dir"].values()
        for path in (ROOT / top).rglob("*.py")
    }
    assert {".".join(("lrmt", *folder.parts)) for folder in folders} == set(setuptools["packages"])
