"""The device and its memory: precision, planning, out-of-memory retries and CUDA graphs."""
