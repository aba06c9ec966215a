"""Speech recognition: audio, manifests, adapters on a frozen model, and transcription."""
