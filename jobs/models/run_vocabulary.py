"""The part of a model's vocabulary that a run's languages need. It imports neither torch nor transformers."""

import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.generated import generated_file, open_generated
from lrmt.jobs.data.lineage import run_holding
from lrmt.jobs.data.prepared import Part, open_prepared
from lrmt.jobs.data.run_data import DATA_FOLDER, DamagedDataError
from lrmt.jobs.languages.scripts import LATIN, expected_script, letter_script, unicode_scripts_of
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

USUAL_SIZE = 32_000
_WORD_START = "▁"
_BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")
# A language's letters are its commonest characters that together make up this share of its text. The rest come from
# foreign names and stray rows, and would let in the pieces of other languages.
_LETTER_COVERAGE = 0.9995
_WORDS_AT_A_TIME = 20_000


def kept_tokens(model: TrainedModel, tokenizer: TextTokenizer, size: int = USUAL_SIZE) -> list[int]:
    """Returns the sorted ids that a trimmed vocabulary keeps. No dev row or test row has a say in them.

    It always keeps the prompts, the tokens of the training rows, and the pieces that can spell any text in the run's
    scripts. A small corpus uses few tokens, so the model's commonest pieces that are spelt in the run's letters are
    then added, until there are `size` in all. With a vocabulary for each side, an id is kept if either side needs it.
    """
    words = _training_words(model)
    pieces = {*tokenizer.text_pieces(as_target=False).items(), *tokenizer.text_pieces(as_target=True).items()}
    characters = {character for _, piece in pieces for character in piece}
    letters: set[str] = set()
    for language, counts in words.items():
        letters |= _letters_in_use(counts) or _letters_of_script(language, characters, model.run)
    # Names, addresses and placeholders are written in Latin letters in text of any script.
    scripts = {LATIN, *map(letter_script, letters)}
    for language in words:
        scripts.update(_declared_scripts(language))

    kept = _prompt_tokens(model, tokenizer)
    kept |= _tokens_of(_ancestors_words(model).union(*words.values()), tokenizer)
    kept |= {index for index, piece in pieces if _is_needed_to_spell(piece, scripts)}
    letters.update(_WORD_START, string.digits, string.punctuation)
    # Tokenizers number their pieces from the commonest to the rarest.
    spelt = sorted({index for index, piece in pieces if letters.issuperset(piece)} - kept)
    return sorted(kept.union(spelt[: max(0, size - len(kept))]))


def words_trained_on(model: TrainedModel) -> set[str]:
    """Returns what lies between spaces in the training rows of the run and its ancestors, in any language."""
    return _ancestors_words(model).union(*_training_words(model).values())


def _prompt_tokens(model: TrainedModel, tokenizer: TextTokenizer) -> set[int]:
    tokens = {tokenizer.end, tokenizer.pad, tokenizer.unknown_id}
    for direction in model.run_directions:
        tokens.update(*tokenizer.prompt_template(direction))
    return tokens


def _training_words(model: TrainedModel) -> dict[str, Counter[str]]:
    """Returns how often each word occurs in the run's training rows, by language."""
    words: dict[str, Counter[str]] = {code: Counter() for direction in model.run_directions for code in direction}
    for part, languages in _own_training_parts(model):
        with suppress(FileNotFoundError, ValueError):  # A model whose rows are lost or damaged can still be used.
            for row in part.read():
                for language, cell in zip(languages, row, strict=True):
                    if language in words:
                        words[language].update(cell.split())
    return words


def _own_training_parts(model: TrainedModel) -> Iterator[tuple[Part, tuple[str, str]]]:
    """Yields the stored and the generated training rows, each with the languages of its columns."""
    recipe = model.recipe
    # A baseline's checkpoint is the run's `text` folder.
    run_folder = run_holding(model.checkpoint) or model.checkpoint.parent
    for name, part in _stored_training_parts(run_folder).items():
        yield part, recipe.stored_languages(recipe.corpora[name])
    for phase in recipe.phases:
        for name in recipe.to_generate(phase):
            with suppress(DamagedDataError):
                path = generated_file(run_folder / "phases" / phase.name, name)
                yield open_generated(path), recipe.languages_of(name).forward


def _stored_training_parts(run_folder: Path) -> dict[str, Part]:
    try:
        corpora = open_prepared(run_folder / DATA_FOLDER)
    except FileNotFoundError:
        return {}
    return {name: corpus.parts["train"] for name, corpus in corpora.items() if "train" in corpus.parts}


def _ancestors_words(model: TrainedModel) -> set[str]:
    words: set[str] = set()
    for ancestor in model.recipe.model.ancestors:
        for part in _stored_training_parts(ancestor.folder).values():
            with suppress(FileNotFoundError, ValueError):
                words.update(word for row in part.read() for cell in row for word in cell.split())
    return words


def _tokens_of(words: Iterable[str], tokenizer: TextTokenizer) -> set[int]:
    """No piece runs across a space, so each distinct word is cut once, which is far quicker than cutting every row."""
    tokens: set[int] = set()
    stream = iter(words)
    while chunk := list(islice(stream, _WORDS_AT_A_TIME)):
        tokens.update(*tokenizer.encode(chunk), *tokenizer.encode(chunk, as_target=True))
    return tokens


def _letters_in_use(words: Counter[str]) -> set[str]:
    """Returns the characters that make up nearly all of a language's text, in both cases."""
    counts = Counter[str]()
    for word, count in words.items():
        for character in word:
            counts[character] += count
    letters: set[str] = set()
    still_to_cover = _LETTER_COVERAGE * counts.total()
    for character, count in counts.most_common():
        if still_to_cover <= 0:
            break
        letters.update(character, character.swapcase())
        still_to_cover -= count
    return letters


def _letters_of_script(language: str, characters: Iterable[str], run: str) -> set[str]:
    """Returns those of the characters that are in a language's script. This serves a language without rows."""
    scripts = _declared_scripts(language)
    if not scripts:
        raise InputError(
            f"the vocabulary cannot be trimmed: {run} has no training rows in '{language}', "
            "and that code does not name its script"
        )
    return {character for character in characters if letter_script(character) in scripts}


def _declared_scripts(language: str) -> tuple[str, ...]:
    script = expected_script(language)
    return unicode_scripts_of(script) if script else ()


def _is_needed_to_spell(piece: str, scripts: Collection[str | None]) -> bool:
    """Says whether a piece is a byte, or one character that belongs to these scripts or, like a digit, to none."""
    character = piece.removeprefix(_WORD_START) or piece
    if len(character) > 1:
        return bool(_BYTE_PIECE.fullmatch(piece))
    return letter_script(character) is None or letter_script(character) in scripts
