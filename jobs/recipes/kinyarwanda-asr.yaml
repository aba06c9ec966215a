# The data is Digital Umuganda's, and is a download of 57 GB. For a first try: --set corpora.fellowship.limit=5000
task: speech
description: XLS-R 300M with bottleneck adapters, on the Digital Umuganda fellowship's Kinyarwanda speech
languages: kin_Latn
seed: 42
model:
  base: facebook/wav2vec2-xls-r-300m
  adapter: {kind: bottleneck, reduction: 16, dropout: 0.1}
corpora:
  fellowship:
    from: hub:DigitalUmuganda/ASR_Fellowship_Challenge_Dataset
    folder: train_tarred/sharded_manifests_with_image
    holdout: {test: 0.01}  # the published test set may have no transcripts
  dev:
    from: hub:DigitalUmuganda/ASR_Fellowship_Challenge_Dataset
    folder: val_tarred/sharded_manifests_with_image
    role: dev
  test:
    from: hub:DigitalUmuganda/ASR_Fellowship_Challenge_Dataset
    folder: test_tarred/sharded_manifests_with_image
    role: test
phases:
  - {name: main, corpus: fellowship, epochs: 10, batch_size: 4, learning_rate: 3.0e-4, warmup: 0.1, schedule: cosine, patience: 3}
