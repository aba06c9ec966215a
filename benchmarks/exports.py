"""The exported formats: whether they keep the recorded score, what making them small costs, and their size."""

import gzip
import json
import re
import shutil
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.harness import TOKENS_IN_USE, Bench, fresh_run, print_heading, print_row, twi_direct, write_pairs
from benchmarks.runs import earlier_run, run_recipe
from lrmt import api
from lrmt.api.models import trained_model
from lrmt.jobs.core import files
from lrmt.jobs.scoring.metrics import measure

# t5-small has only 32,100 tokens, nearly all in Latin letters, so the usual trimming drops few. The last row shows
# what it costs to drop most of the pieces that the run's languages could use, which is harsher than it is for NLLB.
_SMALL_EXPORTS = {
    "fp32": ({}, None),
    "int8": ({"int8": True}, None),
    "int8, trimmed": ({"int8": True, "trim_vocabulary": True}, TOKENS_IN_USE),
    "int8, trimmed to 8,000": ({"int8": True, "trim_vocabulary": True}, 8000),
}
_LINES = 300
_LINES_IN_A_BATCH = 16


def score_exports(bench: Bench) -> None:
    run = (earlier_run("demo") or run_recipe("demo"))["run"]
    score_card_programs(bench, run)
    price_small_exports(bench, run)


def score_card_programs(bench: Bench, run: str) -> None:
    """Translates the demo's test set with the program in each export's model card."""
    recorded = api.results([run], metrics=["chrf++"])[-1]
    sources = files.read_lines(Path(recorded["hypotheses"]).with_name("test.source"))
    references = files.read_lines(Path(recorded["hypotheses"]).with_name("test.reference"))
    print_heading(f"Exports; recorded chrF++ {recorded['value']:.2f}", ["format", "chrF++"])
    for kind in ("adapter", "merged", "ctranslate2"):
        folder = Path(export_afresh(bench, run, kind)["path"])
        program = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[1]
        defined = {}
        exec(program.replace('folder = "."', f"folder = {str(folder)!r}"), defined)
        outputs = [defined["translate"](source) for source in sources]
        print_row(kind, f"{measure('chrf++', outputs, references).value:.2f}")


def price_small_exports(bench: Bench, run: str) -> None:
    """Scores CTranslate2 exports of the demo's model on short captions, and on news and travel writing."""
    from lrmt.jobs.exporting import whole_model, written_models
    from lrmt.jobs.models.run_vocabulary import kept_tokens

    tests = {"Multi30k val": _multi30k_val(bench), "FLORES dev": _flores_dev(bench)}
    model = trained_model(run)
    print_heading(f"Small exports; chrF++ on {bench.scaled(_LINES)} lines each", ["export", "tokens", "MB", *tests])
    for name, (options, size) in _SMALL_EXPORTS.items():
        with mock.patch.object(whole_model, "kept_tokens", partial(kept_tokens, size=size)):
            written = export_afresh(bench, run, "ctranslate2", **options)
        folder = Path(written["path"])
        translate = written_models.with_ctranslate2(model, whole_model.tokenizer_of(model), folder)
        scores = []
        for pairs in tests.values():
            sources, references = zip(*sorted(pairs, key=lambda pair: len(pair[0])), strict=True)
            batches = [sources[start : start + _LINES_IN_A_BATCH] for start in range(0, len(pairs), _LINES_IN_A_BATCH)]
            outputs = [output for batch in batches for output in translate(batch, model.directions[0])]
            scores.append(f"{measure('chrf++', outputs, references).value:.2f}")
        print_row(name, f"{_tokens_in(folder):,}", f"{written['bytes'] / 1e6:.0f}", *scores)


def sizes_at_600m(bench: Bench) -> None:
    """Exports random weights in NLLB-600M's shape, with a made-up vocabulary as large as the real one."""
    import torch

    from lrmt.jobs.core.checksums import STATE_FILE
    from lrmt.jobs.exporting.formats import export_model
    from lrmt.jobs.exporting.options import ExportOptions
    from lrmt.jobs.models.trained_model import TrainedModel
    from lrmt.jobs.runtime.hardware import Hardware, open_cpu
    from lrmt.jobs.training.checkpoints import Checkpoints

    corpus = write_pairs(bench.work / "export-corpus.csv", bench.pairs())
    spec = fresh_run(bench, twi_direct(*bench.overrides(corpus), f"model.base={_with_full_vocabulary(bench)}"))
    with mock.patch("lrmt.jobs.steps.contract.require_unchanged"):  # `fresh_run` did not hash the weights.
        base = spec.base()
    checkpoints = Checkpoints(spec.phase_folder(spec.phase))
    with checkpoints.writing(1) as draft:
        shutil.copytree(spec.text_folder, draft, dirs_exist_ok=True)
        spec.task.save_untrained_model(spec.recipe, spec.phase, base, Hardware.of(open_cpu(), "fp32"), draft)
        torch.save({}, draft / STATE_FILE)
    model = TrainedModel("run", spec.recipe, base, checkpoints.path(1))

    print_heading("NLLB-600M's shape in CTranslate2's format", ["export", "tokens", "MB"])
    rows = {"fp32": ExportOptions(), "int8": ExportOptions(True), "int8, trimmed": ExportOptions(True, True)}
    for name, options in rows.items():
        if bench.selects(name):
            shutil.rmtree(folder := bench.work / "export-600m", ignore_errors=True)
            export_model(model, "ctranslate2", [], folder, options=options)
            size = sum(path.stat().st_size for path in folder.iterdir())
            print_row(name, f"{_tokens_in(folder):,}", f"{size / 1e6:,.0f}")


def export_afresh(bench: Bench, run: str, kind: str, **options: bool) -> dict[str, Any]:
    """Replaces the last export in this format with one that is not scored, and returns what `api.export` does."""
    folder = bench.work / f"export-{kind}"
    shutil.rmtree(folder, ignore_errors=True)
    return api.export(run, folder, kind, score_rows=0, **options)


def _tokens_in(folder: Path) -> int:
    return len(files.read_json(folder / "shared_vocabulary.json"))


def _multi30k_val(bench: Bench) -> list[tuple[str, str]]:
    sides = [gzip.decompress((bench.data / f"multi30k/val.{code}.gz").read_bytes()).decode() for code in ("en", "de")]
    return list(zip(*map(str.splitlines, sides), strict=True))[: bench.scaled(_LINES)]


def _flores_dev(bench: Bench) -> list[tuple[str, str]]:
    sides = [files.read_lines(bench.data / f"flores200/dev/{code}.dev") for code in ("eng_Latn", "deu_Latn")]
    return list(zip(*sides, strict=True))[: bench.scaled(_LINES)]


def _with_full_vocabulary(bench: Bench) -> Path:
    """Returns a copy of the random model whose tokenizer has a piece for each row. The new ones join two old ones."""
    from testbed.miniature import NLLB_600M

    folder = bench.work / "nllb-600M-full-vocabulary"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(bench.model(), folder, copy_function=files.link_or_copy)
    state = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = state["model"]["vocab"], state["model"]["merges"]
    endings = [piece for piece in vocabulary if piece.isalpha()]
    starts = [piece for piece in vocabulary if piece.startswith("▁")]
    joined = {start + ending: [start, ending] for ending, start in islice(product(endings, starts), 400_000)}
    new_pieces = (piece for piece in joined if piece not in vocabulary)
    for piece in islice(new_pieces, NLLB_600M["vocab_size"] - 2 - len(vocabulary)):
        vocabulary[piece] = len(vocabulary)
        merges.append(joined[piece])
    files.write_json(folder / "tokenizer.json", state)
    return folder
