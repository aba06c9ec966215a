"""A package for Argos Translate, the library inside LibreTranslate, and translating with one as that library does."""

import json
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import torch
from sentencepiece import SentencePieceProcessor

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.exporting.argos_sentences import SentenceSplitter
from lrmt.jobs.exporting.ctranslate2_model import target_prefix, write_ctranslate2
from lrmt.jobs.exporting.whole_model import open_whole_model, replaced_characters, tokenizer_of
from lrmt.jobs.languages.codes import english_name, script_subtag, usual_code
from lrmt.jobs.languages.sentence_rules import load_sentence_rules
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.tokenizers.sentencepiece_models import as_sentencepiece
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_MODEL_FOLDER = "model"
_TOKENIZER_FILE = "sentencepiece.model"
_METADATA_FILE = "metadata.json"
_ARGOS_VERSION = "1.11.0"
# Argos decodes every package with these settings, whatever the run was scored with.
_ARGOS_DECODING = {"beam_size": 4, "length_penalty": 0.2, "replace_unknowns": True}


def write_package(model: TrainedModel, trim_vocabulary: bool, folder: Path) -> None:
    """Fills `folder` with what a package for the model's first direction holds."""
    direction = model.directions[0]
    _require_expressible_prompt(tokenizer_of(model), direction)
    with files.scratch_folder(folder) as scratch:
        whole = open_whole_model(model, trim_vocabulary, scratch)
    tokenizer = whole.tokenizer
    (folder / _TOKENIZER_FILE).write_bytes(
        as_sentencepiece(tokenizer, replaced_characters(model, tokenizer, direction))
    )

    # Argos computes in int8 whatever a package holds, so more exact weights would only be larger.
    (folder / _MODEL_FOLDER).mkdir()
    write_ctranslate2(model, whole, folder / _MODEL_FOLDER, int8=True, adds_prompt=True)
    _give_each_side_a_vocabulary(folder / _MODEL_FOLDER)
    (folder / "minisbd").mkdir()
    _splitter(model).save(folder / "minisbd" / "sentences.onnx")

    source_code, target_code = language_codes(direction)
    metadata = {
        "package_version": "1.0",
        "argos_version": _ARGOS_VERSION,
        "from_code": source_code,
        "from_name": english_name(direction.source) or direction.source,
        "to_code": target_code,
        "to_name": english_name(direction.target) or direction.target,
        "target_prefix": "".join(target_prefix(tokenizer, direction)),
    }
    # Argos reads this in the computer's own encoding, so it is kept to ASCII.
    (folder / _METADATA_FILE).write_text(json.dumps(metadata, indent=2), encoding="ascii")


def language_codes(direction: Direction) -> tuple[str, str]:
    """Returns the codes that Argos and LibreTranslate know the languages by. Those have two letters where possible."""
    source, target = map(_argos_code, direction)
    if source == target:  # They are two dialects or two scripts of one language.
        return direction.source.lower(), direction.target.lower()
    return source, target


def zip_package(direction: Direction, path: Path) -> None:
    """Replaces a package's folder by its file. Installing that replaces an earlier export for the same languages."""
    top = Path("lrmt-jobs-{}_{}".format(*language_codes(direction)))
    with files.scratch_folder(path.parent) as scratch:
        folder = path.rename(scratch / top)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for each in sorted(folder.rglob("*")):
                archive.write(each, each.relative_to(scratch))


class PackageTranslator:
    """Translates with a package's files, by the calls to SentencePiece and CTranslate2 that Argos makes.

    Argos itself brings in spaCy and Stanza, which are too much to install for one score. A test compares the two.
    """

    def __init__(self, model: TrainedModel, folder: Path) -> None:
        self._splitter = _splitter(model)
        self._tokenizer = SentencePieceProcessor(model_proto=(folder / _TOKENIZER_FILE).read_bytes())
        self._prefix = files.read_json(folder / _METADATA_FILE)["target_prefix"].split()
        threads = torch.get_num_threads()
        self._model = ctranslate2.Translator(str(folder / _MODEL_FOLDER), compute_type="auto", intra_threads=threads)

    def __call__(self, lines: Sequence[str], direction: Direction) -> list[str]:
        by_line = [self._tokenizer.encode(self._splitter.split(line), out_type=str) for line in lines]
        sources = [pieces for sentences in by_line for pieces in sentences]
        prefixes = [self._prefix] * len(sources)
        # A longer sentence would run past Marian's positions, and one such row must not stop the export.
        limit = MAX_SOURCE_TOKENS
        results = iter(self._model.translate_batch(sources, prefixes, max_input_length=limit, **_ARGOS_DECODING))
        written = [[piece for _ in sentences for piece in next(results).hypotheses[0]] for sentences in by_line]
        # Argos turns underscores into spaces too.
        return [self._tokenizer.decode_pieces(each).replace("▁", " ").replace("_", " ").strip() for each in written]


def _argos_code(language: str) -> str:
    code = usual_code(language)
    return "zt" if (code, script_subtag(language)) == ("zh", "Hant") else code  # That is Argos's own invention.


def _require_expressible_prompt(tokenizer: PretrainedTokenizer, direction: Direction) -> None:
    """CTranslate2 can put one token before a source and the end token after it, and Argos one before an output."""
    template = tokenizer.prompt_template(direction)
    if len(template.before_source) > 1:
        fault = "an instruction before each sentence"
    elif template.after_source != [tokenizer.end] or len(target_prefix(tokenizer, direction)) > 1:
        fault = "a language tag after each sentence"
    else:
        return
    raise InputError(
        f"this model needs {fault}, which an Argos package cannot add. "
        "Use --format ctranslate2, or make a small model with `distil` and export that."
    )


def _give_each_side_a_vocabulary(folder: Path) -> None:
    """Installing removes no file of an earlier export, and CTranslate2 would prefer a shared vocabulary left by one."""
    if (shared := folder / "shared_vocabulary.json").exists():
        shutil.copyfile(shared, folder / "source_vocabulary.json")
        shared.rename(folder / "target_vocabulary.json")


def _splitter(model: TrainedModel) -> SentenceSplitter:
    return SentenceSplitter(load_sentence_rules(model.checkpoint, model.directions[0].source))
