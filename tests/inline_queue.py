# BRIDGE(lead, data): use tests.homes.train and tests.homes.evaluate instead
from tests.homes import evaluate, train

__all__ = ["evaluate", "train"]
