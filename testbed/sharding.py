"""A model's folder in the layout of facebook/nllb-200-3.3B: three `.bin` shards and their index."""

import json
import shutil

import torch

INDEX = "pytorch_model.bin.index.json"
SHARDS = [f"pytorch_model-{number:05}-of-00003.bin" for number in (1, 2, 3)]


def shard(model, folder):
    """Copies `model`, a folder with a pytorch_model.bin such as the `toy_model` fixture, to the new `folder`."""
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("pytorch_model.bin"))
    weights = torch.load(model / "pytorch_model.bin")
    places = {name: SHARDS[position * len(SHARDS) // len(weights)] for position, name in enumerate(weights)}
    for file in SHARDS:
        torch.save({name: tensor for name, tensor in weights.items() if places[name] == file}, folder / file)
    size = sum(tensor.nbytes for tensor in weights.values())
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": size}, "weight_map": places}))
    return folder
