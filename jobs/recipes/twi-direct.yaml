description: NLLB-600M by QLoRA on the human Twi-English pairs alone, to compare with twi-curriculum
languages: {source: twi_Latn, target: eng_Latn}
seed: 42
model:
  base: facebook/nllb-200-distilled-600M
  quantization: nf4
  adapter: {kind: lora, rank: 16, alpha: 32, dropout: 0.05, targets: [q_proj, v_proj]}
  max_tokens: 128
corpora:
  human:
    from: hub:Ghana-NLP/TWI_ENGLISH_PARALLEL_TEXT
    columns: [text, label]
    holdout: {dev: 300, test: 431}
phases:
  - {name: human, corpus: human, epochs: 5, batch_size: 16, learning_rate: 2.0e-4}
decoding: {beams: 4, length_reward: 0}
