# Multi30k is by Elliott et al. (2016), for non-commercial research.
description: A small Transformer from scratch on Multi30k, English to German; under half an hour on 2 CPU cores
languages: {source: eng_Latn, target: deu_Latn}
seed: 42
model:
  scratch: true
corpora:
  train:
    from:
      - https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/train.en.gz
      - https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/train.de.gz
  dev:
    from:
      - https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/val.en.gz
      - https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/val.de.gz
    role: dev
  test:
    from:
      - https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/test_2016_flickr.en.gz
      - https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/test_2016_flickr.de.gz
    role: test
phases:
  - {name: main, corpus: train, checkpoint_every: 250}
decoding: {beams: 5}
