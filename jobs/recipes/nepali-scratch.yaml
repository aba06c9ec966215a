# Published for these settings, on FLORES-200 devtest: 13.78 spBLEU, 41.22 chrF, 82.46 TER.
description: A 35M Transformer from scratch on the best million of NLLB's mined English-Nepali pairs
languages: {source: eng_Latn, target: npi_Deva}
seed: 42
model:
  scratch:
    {width: 384, feed_forward: 1536, heads: 8, encoder_layers: 4, decoder_layers: 4, dropout: 0.1,
     norm: pre, vocabulary: separate, pieces: 16000}
  max_tokens: 96
corpora:
  train:
    from: https://object.pouta.csc.fi/OPUS-NLLB/v1/moses/en-ne.txt.zip
    columns: [en, ne]
    score: scores
    top: 1000000
  dev:
    from:
      - https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz#dev/eng_Latn.dev
      - https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz#dev/npi_Deva.dev
    role: dev
  test:
    from:
      - https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz#devtest/eng_Latn.devtest
      - https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz#devtest/npi_Deva.devtest
    role: test
phases:
  - name: main
    corpus: train
    epochs: 6
    batch_size: 64
    optimizer: adamw
    betas: [0.9, 0.98]
    learning_rate: 8.0e-4  # the original Transformer's rule, (width * warm-up steps) ** -0.5
    schedule: inverse-sqrt
    warmup: 4000
    weight_decay: 0
    label_smoothing: 0.1
    clip_norm: 1.0
    checkpoint_every: 2000
decoding: {beams: 1}
scoring: {tokenizer: flores200}
