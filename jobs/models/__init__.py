"""Model families, loading, adapters, quantisation and the packed forward pass."""
