"""Reading and decoding speech corpora: manifests, recordings, and the cache of decoded sound."""
