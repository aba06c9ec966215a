# The data is that of the AmericasNLP 2021 shared task (Mager et al. 2021). It states no licence, so treat it as
# non-commercial. Bribri is by Feldman and Coto-Solano (2020), Wixarika by Mager et al. (2018), Hñähñu from Tsunkua, and
# Rarámuri from Brambila (1976).
description: One Transformer from scratch, from Spanish into Bribri, Wixarika, Hñähñu and Rarámuri
seed: 42
model:
  scratch: {width: 192, feed_forward: 768, pieces: 6000, dropout: 0.15}
corpora:
  bribri:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/bribri-spanish/train.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/bribri-spanish/train.bzd
    languages: &bribri {source: spa_Latn, target: bzd_Latn}
  bribri-dev:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/bribri-spanish/dev.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/bribri-spanish/dev.bzd
    languages: *bribri
    role: dev
  bribri-test:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.bzd
    languages: *bribri
    role: test
  wixarika:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/wixarika-spanish/train.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/wixarika-spanish/train.hch
    languages: &wixarika {source: spa_Latn, target: hch_Latn}
  wixarika-dev:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/wixarika-spanish/dev.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/wixarika-spanish/dev.hch
    languages: *wixarika
    role: dev
  wixarika-test:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.hch
    languages: *wixarika
    role: test
  hnahnu:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/h%C3%B1%C3%A4h%C3%B1u-spanish/train.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/h%C3%B1%C3%A4h%C3%B1u-spanish/train.oto
    languages: &hnahnu {source: spa_Latn, target: ote_Latn}
  hnahnu-dev:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/h%C3%B1%C3%A4h%C3%B1u-spanish/dev.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/h%C3%B1%C3%A4h%C3%B1u-spanish/dev.oto
    languages: *hnahnu
    role: dev
  hnahnu-test:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.oto
    languages: *hnahnu
    role: test
  raramuri:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/raramuri-spanish/train.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/raramuri-spanish/train.tar
    languages: &raramuri {source: spa_Latn, target: tar_Latn}
  raramuri-dev:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/raramuri-spanish/dev.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/data/raramuri-spanish/dev.tar
    languages: *raramuri
    role: dev
  raramuri-test:
    from:
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.es
      - https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/main/test_data/test.tar
    languages: *raramuri
    role: test
phases:
  - name: main
    corpus: [bribri, wixarika, hnahnu, raramuri]
    temperature: 2
    epochs: 22
    batch_tokens: 2400
    augment: {invented_words: 0.15}
# On dev, forbidding a repeated pair of tokens beat forbidding only longer runs, at the same length of output.
decoding: {no_repeat: 2}
