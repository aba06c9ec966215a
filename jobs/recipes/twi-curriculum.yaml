description: NLLB-600M by QLoRA on synthetic Twi-English pairs, then on human ones
languages: {source: twi_Latn, target: eng_Latn}
seed: 42
model:
  base: facebook/nllb-200-distilled-600M
  quantization: nf4
  adapter: {kind: lora, rank: 16, alpha: 32, dropout: 0.05, targets: [q_proj, v_proj]}
  max_tokens: 128
corpora:
  synthetic:
    from: hub:ghananlpcommunity/pristine-twi-english-parallel-sentences
    columns: [twi, english]
    limit: 192000
    holdout: {dev: 500, test: 500}
  human:
    from: hub:Ghana-NLP/TWI_ENGLISH_PARALLEL_TEXT
    columns: [text, label]
    holdout: {dev: 300, test: 431}
phases:
  - {name: synthetic, corpus: synthetic, directions: both, steps: 12000, batch_size: 16, learning_rate: 2.0e-4}
  - {name: human, corpus: human, epochs: 5, batch_size: 16, learning_rate: 5.0e-5}
decoding: {beams: 4, length_reward: 0}
