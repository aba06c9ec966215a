description: A tiny Transformer from scratch on 114,000 pairs of OPUS OpenSubtitles, Spanish to English
languages: {source: spa_Latn, target: eng_Latn}
seed: 42
model:
  scratch: {width: 128, feed_forward: 512, heads: 8, encoder_layers: 4, decoder_layers: 4, dropout: 0.1, pieces: 8000}
corpora:
  subtitles:
    from: https://object.pouta.csc.fi/OPUS-OpenSubtitles/v2018/moses/en-es.txt.zip
    columns: [es, en]
    limit: 114000
    holdout: {dev: 1000, test: 2000}
phases:
  - name: main
    corpus: subtitles
    epochs: 400
    batch_size: 64
    learning_rate: 2.0e-3
    schedule: inverse-sqrt  # it does not depend on where training stops
    warmup: 1000
    checkpoint_every: 1500
    patience: 8
