# These settings have not been run on the real NLLB. They follow trials in which t5-small learned Twi, and the larger
# model is the one that SIL's silnlp tunes. The pairs and the held-out rows are those of twi-direct.
description: NLLB-1.3B by QLoRA on every layer, on the human Twi-English pairs in both directions
languages: {source: twi_Latn, target: eng_Latn}
seed: 42
model:
  base: facebook/nllb-200-distilled-1.3B
  quantization: nf4
  adapter: {kind: lora, rank: 16, alpha: 32, dropout: 0.05, targets: all-linear}
  max_tokens: 128
corpora:
  human:
    from: hub:Ghana-NLP/TWI_ENGLISH_PARALLEL_TEXT
    columns: [text, label]
    holdout: {dev: 300, test: 431}
phases:
  - {name: human, corpus: human, directions: both, epochs: 5, batch_size: 32, learning_rate: 1.0e-3, checkpoint_every: 100}
decoding: {beams: 4}
