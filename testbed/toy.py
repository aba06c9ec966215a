"""A toy language pair, and a miniature NLLB that has learned one dialect of it."""

import csv
import json
import random

TWI = ["ɛna", "agya", "ɔba", "fie", "nsuo", "aduane", "ɔkraman", "dua", "owia", "ɔsram", "kwan", "sika"]
ENGLISH = ["mother", "father", "child", "house", "water", "food", "dog", "tree", "sun", "moon", "road", "money"]
STANDARD = dict(zip(TWI, ENGLISH, strict=True))
# Half of the words mean something else here, so there is something for an adapter to learn.
DIALECT = STANDARD | dict(zip(TWI[:6], ENGLISH[1:6] + ENGLISH[:1], strict=True))


def pairs(count, seed, lexicon=DIALECT):
    generator = random.Random(seed)
    sentences = {}
    while len(sentences) < count:
        words = generator.sample(TWI, generator.randint(3, 6))
        sentences[" ".join(words)] = " ".join(lexicon[word] for word in words)
    return list(sentences.items())


def write_csv(path, rows, header=("twi", "english")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def pretrain(folder):
    """Trained by transformers' own forward pass, and stored as the real NLLB is: a .bin, and max_length in config."""
    # These take seconds to import, and most users of this module want only its sentences and recipes.
    import torch
    from transformers import AutoModelForSeq2SeqLM

    from testbed import miniature

    text = [side for pair in pairs(200, 0) for side in pair] + ["</s> <pad> eng_Latn \"' - ... ɛɔƐƆ"]
    tokenizer = miniature.train_tokenizer(text, pieces=130)
    settings = miniature.shape(64, 2, 4, 128) | {"dropout": 0.0, "attention_dropout": 0.0, "vocab_size": 2600}
    miniature.save_random_model(folder, tokenizer, init_std=0.1, **settings)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder).train()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    steps = 500
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for step in range(steps):
        sides = dict(zip(("twi_Latn", "eng_Latn"), zip(*pairs(32, step, STANDARD), strict=True), strict=True))
        source, target = tokenizer.src_lang, tokenizer.tgt_lang = list(sides)[:: 1 if step % 2 else -1]
        batch = tokenizer(list(sides[source]), text_target=list(sides[target]), padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"max_length": 200, "dropout": 0.05, "attention_dropout": 0.05})
    )
    return folder


def recipe(model, corpus, **phase):
    return {
        "languages": {"source": "twi_Latn", "target": "eng_Latn"},
        "model": {"base": str(model), "adapter": {"targets": "all-linear"}},
        "corpora": {"words": {"from": str(corpus), "holdout": {"dev": 20, "test": 30}}},
        "phases": [{"name": "main", "corpus": "words", "steps": 12, "learning_rate": 3e-3} | phase],
    }


def scratch_recipe(corpus, shape=None, **phase):
    small = {"width": 64, "feed_forward": 128, "encoder_layers": 1, "decoder_layers": 2, "dropout": 0.05, "pieces": 400}
    return recipe(None, corpus, **{"batch_tokens": 500, "checkpoint_every": 4} | phase) | {
        "model": {"scratch": small | (shape or {})}
    }
