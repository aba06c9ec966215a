"""Running the program that an exported model's card shows."""

import re
from pathlib import Path


def card_program(folder, base=None):
    """Returns the card's program, with the paths of the exported folder and of its base model filled in."""
    program = re.search(r"```python\n(.*?)```", Path(folder, "README.md").read_text(), re.S)[1]
    program = re.sub(r"(?m)^base = .*", lambda _: f"base = {str(base)!r}", program)
    return program.replace('folder = "."', f"folder = {str(folder)!r}")


def from_card(folder, base=None):
    """Runs the card's program, and returns the names that it defined."""
    names = {}
    exec(card_program(folder, base), names)
    return names
