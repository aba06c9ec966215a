# Both corpora were written for this project by a language model: short, informal messages between friends.
# demo-patterns.csv is sentence frames filled with words; demo-messages.csv was written sentence by sentence.
description: t5-small by QLoRA on a tiny English-German corpus; takes about a minute on a CPU
languages: {source: eng_Latn, target: deu_Latn}
seed: 42
model:
  base: google-t5/t5-small
  quantization: nf4
  adapter: {kind: lora, rank: 16, alpha: 32, dropout: 0.05, targets: all-linear}
corpora:
  patterns:
    from: demo-patterns.csv
    columns: [english, german]
    holdout: {dev: 30}
  messages:
    from: demo-messages.csv
    columns: [english, german]
    holdout: {dev: 30, test: 60}
phases:
  - {name: patterns, corpus: patterns, steps: 40, batch_size: 16, learning_rate: 1.0e-3, checkpoint_every: 10}
  - {name: messages, corpus: messages, epochs: 5, batch_size: 16, learning_rate: 1.0e-3, checkpoint_every: 10}
decoding: {beams: 4}
