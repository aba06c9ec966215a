"""Speech corpora: manifests, recordings and decoded clips."""
