"""Settings that libraries read as they are imported, for the test process and every process that it starts."""

import os
import sys

# The tests compare bit for bit, and leave the card to real runs. `lrmt-jobs doctor` checks a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""

# There is a test process for each core, so further threads would only compete with the other processes.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["RAYON_NUM_THREADS"] = "1"

# Without stored byte code, every command, worker and step that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
