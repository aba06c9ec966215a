"""Read and split the corpora, fetch the base model or learn a tokenizer, and note exactly what they are."""

import platform
from functools import partial
from importlib import metadata
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.data.fitness import require_training_rows
from lrmt.jobs.data.lineage import lineage_of_base
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import DATA_FOLDER, runs_folder
from lrmt.jobs.data.store import complete_run_data
from lrmt.jobs.languages.orthography import rules_for_recipe, save_rules
from lrmt.jobs.models.scratch import describe_new_model
from lrmt.jobs.recipes.corpora import Holdout
from lrmt.jobs.recipes.licences import licence_of
from lrmt.jobs.steps.base_check import require_unchanged, revision_of
from lrmt.jobs.steps.contract import StepResult, StepSpec
from lrmt.jobs.steps.data_report import report_with_model

_LIBRARIES = ("lrmt-jobs", "torch", "transformers", "tokenizers", "peft", "bitsandbytes", "sacrebleu", "datasets")
_NOTABLE_SHARE = 0.1


def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    recipe = spec.recipe
    corpora = complete_run_data(recipe, Fetcher(spec.cache, partial(report_or_stop, reporter, 0.0)), spec.folder)
    require_training_rows(recipe, corpora)
    for name, corpus in corpora.items():
        kept = ", ".join(f"{part.pairs:,} {kind}" for kind, part in corpus.parts.items())
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items())
        reporter.log(f"{name}: {kept}; dropped {dropped}")

    base = None if recipe.model.scratch else spec.fetch_base(reporter, progress=0.5)
    if base and not recipe.model.parent:
        require_unchanged(base, spec.folder, spec.cache)
    if spec.text_folder.exists():
        files.discard(spec.text_folder)  # an earlier attempt's
    with files.atomically(spec.text_folder) as draft:
        draft.mkdir()
        on_progress = partial(report_or_stop, reporter, 0.9)
        base = base or describe_new_model(recipe, corpora, draft, on_progress)
        revision, rules = revision_of(base, spec.cache), rules_for_recipe(recipe)
        inherited = lineage_of_base(recipe.model, runs_folder(spec.cache))
        report = report_with_model(recipe, spec.folder / DATA_FOLDER, inherited, base, draft, on_progress)
        save_rules(rules, draft)
        if recipe.task == "translation":
            typed = [name for name, corpus in recipe.corpora.items() if corpus.is_stored_as_typed]
            inherited.with_corpora(corpora, rules, partial(on_progress, "listing the sentences"), typed).save(draft)
    spec.save_inputs(base, revision, corpora)
    facts = {
        "model": {"base": base.name, "revision": revision, "licence": licence_of(recipe.model) or "not stated"},
        "corpora": {name: _describe(corpus) for name, corpus in corpora.items()},
        "libraries": _versions(),
        "data_report": report,
    }
    notes = [note for name, corpus in corpora.items() for note in _notes(name, corpus, recipe.corpora[name].holdout)]
    return StepResult(facts, report["warnings"] + notes)


def _describe(corpus: PreparedCorpus) -> dict[str, Any]:
    parts = {kind: vars(part) for kind, part in corpus.parts.items()}
    return {"sha256": corpus.sha256, **parts, "dropped": corpus.dropped}


def _notes(name: str, corpus: PreparedCorpus, holdout: Holdout) -> list[str]:
    notes = []
    if dropped := [f"{count:,} {reason.replace('_', ' ')}" for reason, count in corpus.dropped.items() if count]:
        notes.append(f"rows left out: {', '.join(dropped)}. `lrmt-jobs show` has examples.")
    for kind, wanted in (("dev", holdout.dev), ("test", holdout.test)):
        held = corpus.parts[kind].pairs if kind in corpus.parts else 0
        if wanted >= 1 and abs(held - wanted) > _NOTABLE_SHARE * wanted:
            notes.append(f"{kind} has {held} rows, not {wanted}: linked rows stay together, and keep their side.")
    return [f"{name}: {note}" for note in notes]


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}
