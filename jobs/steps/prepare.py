"""Read and split the corpora, fetch the base model or learn a tokenizer, and record exactly what they are."""

import platform
from collections.abc import Mapping
from functools import partial
from importlib import metadata
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.data.lineage import Lineage, inherited_lineage
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import DATA_FOLDER, runs_folder
from lrmt.jobs.data.store import complete_run_data
from lrmt.jobs.data.validation import require_training_rows
from lrmt.jobs.languages.orthography import save_rules
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.scratch import describe_new_model
from lrmt.jobs.recipes.corpora import Holdout
from lrmt.jobs.recipes.licences import licence_of
from lrmt.jobs.recipes.orthography import rules_for_recipe
from lrmt.jobs.steps.base_check import require_unchanged, revision_of
from lrmt.jobs.steps.contract import StepResult, StepSpec
from lrmt.jobs.steps.data_report import report_with_model
from lrmt.jobs.steps.prepare_reuse import offer_preparation, reuse_preparation
from lrmt.jobs.tasks.protocol import TokenizerFit

_LIBRARIES = ("lrmt-jobs", "torch", "transformers", "tokenizers", "peft", "bitsandbytes", "sacrebleu", "datasets")
# A held-out set gets a note if its size is further than this share from what the recipe asked for.
_NOTABLE_SHARE = 0.1


def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    """Writes the run's `data` and `text` folders, and the record that later steps check them against."""
    recipe, task_data = spec.recipe, spec.task.data
    fetcher = Fetcher(spec.cache, partial(report_or_stop, reporter, 0.0))
    if spec.text_folder.exists():
        files.discard(spec.text_folder)  # An earlier attempt left it.
    fit = reuse_preparation(spec)
    corpora = complete_run_data(recipe, fetcher, spec.folder, task_data.write_split)
    require_training_rows(recipe, corpora)
    for name, corpus in corpora.items():
        kept = ", ".join(f"{part.pairs:,} {kind}" for kind, part in corpus.parts.items())
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items())
        reporter.log(f"{name}: {kept}; dropped {dropped}")

    inherited = inherited_lineage(recipe, runs_folder(spec.cache))
    if fit:
        reporter.log("Sharing the tokenizer and the rules of another run of the sweep")
        base = _pretrained_model(spec, reporter) if recipe.model.base else BaseModel.from_scratch(spec.text_folder)
        revision = revision_of(base, spec.cache)
    else:
        base, revision, fit = _write_text_folder(spec, corpora, inherited, reporter)
    offer_preparation(spec, fit)
    spec.save_inputs(base, revision, corpora)
    report = report_with_model(recipe, spec.folder / DATA_FOLDER, inherited, fit)

    facts = {
        "model": {"base": base.name, "revision": revision, "licence": licence_of(recipe.model) or "not stated"},
        "corpora": {name: _describe(corpus) for name, corpus in corpora.items()},
        "libraries": _library_versions(),
        "data_report": report,
    }
    notes = list(report["warnings"])
    for name, corpus in corpora.items():
        notes += [f"{name}: {note}" for note in _notes_on_split(corpus, recipe.corpora[name].holdout)]
    return StepResult(facts, notes)


def _write_text_folder(
    spec: StepSpec, corpora: Mapping[str, PreparedCorpus], inherited: Lineage, reporter: Reporter
) -> tuple[BaseModel, str, TokenizerFit]:
    """Writes the rules, the lineage and any new tokenizer. Returns the base model, its revision and how it fits."""
    recipe, task = spec.recipe, spec.task
    on_progress = partial(report_or_stop, reporter, 0.9)
    with files.atomically(spec.text_folder) as draft:
        draft.mkdir()
        if recipe.model.scratch:
            base = describe_new_model(recipe, corpora, draft, on_progress)
        else:
            base = _pretrained_model(spec, reporter)
        revision = revision_of(base, spec.cache)
        fit = task.data.fit_tokenizer(recipe, base, corpora, draft, on_progress)
        save_rules(rules_for_recipe(recipe), draft)
        task.learn_input_rules(recipe, corpora, draft, on_progress)
        task.data.save_lineage(recipe, corpora, inherited, draft, on_progress)
    return base, revision, fit


def _pretrained_model(spec: StepSpec, reporter: Reporter) -> BaseModel:
    base = spec.fetch_base(reporter, progress=0.5)
    if not spec.recipe.model.parent:
        require_unchanged(base, spec.folder, spec.cache)
    return base


def _describe(corpus: PreparedCorpus) -> dict[str, Any]:
    parts = {kind: vars(part) for kind, part in corpus.parts.items()}
    return {"sha256": corpus.sha256, **parts, "dropped": corpus.dropped}


def _notes_on_split(corpus: PreparedCorpus, holdout: Holdout) -> list[str]:
    notes = []
    dropped = [f"{count:,} {reason.replace('_', ' ')}" for reason, count in corpus.dropped.items() if count]
    if dropped:
        notes.append(f"rows left out: {', '.join(dropped)}. `lrmt-jobs show` has examples.")
    for kind, wanted in (("dev", holdout.dev), ("test", holdout.test)):
        held = corpus.parts[kind].pairs if kind in corpus.parts else 0
        # A size below 1 is a share, and promises no number of rows.
        if wanted >= 1 and abs(held - wanted) > _NOTABLE_SHARE * wanted:
            notes.append(f"{kind} has {held} rows, not {wanted}: linked rows stay together, and keep their side.")
    return notes


def _library_versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}
