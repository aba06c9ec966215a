description: The base-size Transformer from scratch on OPUS Books, English to Italian
languages: {source: eng_Latn, target: ita_Latn}
seed: 42
model:
  scratch:
    {width: 512, feed_forward: 2048, heads: 8, encoder_layers: 6, decoder_layers: 6, dropout: 0.1,
     norm: pre, pieces: 8000}  # six post-norm layers would need a warm-up
  max_tokens: 350
corpora:
  books:
    from: hub:Helsinki-NLP/opus_books
    config: en-it
    columns: [en, it]
    holdout: {dev: 0.02, test: 0.08}  # 90/10, with the tenth divided so that the best checkpoint is chosen on dev and not on test
phases:
  - name: main
    corpus: books
    epochs: 20
    batch_size: 16
    optimizer: adamw
    betas: [0.9, 0.999]
    learning_rate: 1.0e-4
    schedule: constant
    warmup: 0
    weight_decay: 0
    label_smoothing: 0.1
    checkpoint_every: 1800
decoding: {max_tokens: 350}
