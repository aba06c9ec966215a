"""The one training loop, with its batching and checkpoints."""
