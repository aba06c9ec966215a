"""Settings that libraries read as they are imported, for the test process and every process that it starts."""

import gc
import os
import sys

# The tests compare bit for bit, and leave the card to real runs. `lrmt-jobs doctor` checks a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

# Each core has a test process of its own, so further threads would only compete with the other processes.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["RAYON_NUM_THREADS"] = "1"

# At the default threshold, collecting garbage takes a fifth of the time that imports do.
gc.set_threshold(50_000)

# Without stored byte code, every command, worker and step that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
