"""Models to export that need no training."""

import torch

from lrmt.jobs.core.checksums import STATE_FILE
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.training.checkpoints import Checkpoints
from testbed import families, toy
from tests import models


def with_random_adapter(random_model, name, folder):
    """Returns a run's model in one of the families. Its checkpoint is written to `folder`."""
    way = Direction("yo", "en") if name == "m2m-100" else families.direction(name)
    base = random_model(name)
    settings = {"languages": {"source": way.source, "target": way.target}, "training": {"precision": "fp32"}}
    recipe = parse_recipe(toy.recipe(base, "words.csv") | settings | {"decoding": {"beams": 1, "max_tokens": 8}})
    with Checkpoints(folder).writing(1) as checkpoint:
        models.trainable(base).save(checkpoint)
        torch.save({}, checkpoint / STATE_FILE)
    return TrainedModel("run", recipe, models.base(base), Checkpoints(folder).path(1))
