"""Translation models: tokens, forward pass, loss and decoding."""
