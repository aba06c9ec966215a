"""What a run's scores and curves mean, in sentences for someone who has never met chrF++.

It reads only what is stored, and imports no heavy library, so that `show` stays quick.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.languages.names import direction_in_words
from lrmt.jobs.scoring.history import STARTING_STEP
from lrmt.jobs.scoring.names import LABELS, LOWER_IS_BETTER, SIGNIFICANT_BELOW
from lrmt.jobs.scoring.stored import StoredScore
from lrmt.jobs.scoring.trend import Trend

# A fault is named once it touches the first share of the outputs, and spoils the model at the second.
_NOTABLE_SHARE = 0.1
_SPOILING_SHARE = 0.5
# Systems that won shared tasks on very little data stand 6 to 15 chrF above their mismatched figures.
_LEAST_MEANING = 5.0
# Below this chrF++, most words are wrong even if the model beats its baseline.
_ROUGH_CHRF = 30.0
_MOSTLY_WRONG_WER = 70.0
# Text in its own language has a fit of about 1, and text in another of the same script 0.2 to 0.5.
_LEAST_LANGUAGE_FIT = 0.5
_FEW_ROWS = 200
# A student is expected to pay up to this much chrF++ for its speed and size.
_USUAL_COST_OF_DISTILLING = 3.0
_FAULTS = {
    "empty_outputs": "are empty",
    "copied_outputs": "only copy their source",
    "looping_outputs": "repeat themselves",
    "wrong_script_outputs": "are in the wrong script",
}
_TRENDS = {
    Trend.IMPROVING: "The dev score was still improving when training ended.",
    Trend.OVERFITTED: "The model overfitted: it went on fitting its training rows while it got worse on dev.",
    Trend.LEVEL: "The dev score had stopped improving when training ended.",
}


class Outlook(StrEnum):
    """How a verdict is coloured. They are listed from the worst."""

    POOR = "poor"
    DOUBTFUL = "doubtful"
    GOOD = "good"


class Finding(NamedTuple):
    sentence: str
    outlook: Outlook
    # Whether it points to a mistake in the data or the recipe, which more training would not mend.
    suggests_a_mistake: bool = False


class Subject(NamedTuple):
    """The run that is judged."""

    run: str
    baseline: str  # This names the baseline in a sentence, as in "copying the source".
    translates: bool
    was_trained: bool = True
    teacher: str | None = None  # This is the id of the run that it was distilled from.


def findings_of(score: StoredScore, baseline: StoredScore, subject: Subject) -> list[Finding]:
    """Judges the model that a run uses on one test set, in one direction. Both scores are of the leading metric."""
    findings = [_against_baseline(score, baseline, subject), *_faults(score)]
    if all(finding.outlook is not Outlook.POOR for finding in findings[1:]):
        findings += _weaknesses(score)
    if "teacher" in score["details"]:
        findings.insert(1, _against_teacher(score, subject))
    return findings


def outlook_of(findings: Sequence[Finding]) -> Outlook:
    """Returns the worst outlook among them."""
    return min((finding.outlook for finding in findings), key=list(Outlook).index)


def trend_sentence(trend: Trend) -> str:
    return _TRENDS[trend]


def next_step(findings: Sequence[Finding], trend: Trend | None, test_rows: int, subject: Subject) -> str:
    """Returns the one thing that is most worth trying."""
    if not subject.was_trained:
        return "Next, give the recipe a phase, to see what training adds."
    longer = f"train for longer with `lrmt-jobs continue {subject.run}`"
    more_data = f"add sentences with `lrmt-jobs continue {subject.run} --add FILE`"
    if not subject.translates:
        longer, more_data = "submit the recipe again with more epochs", "add more transcribed recordings"
    if any(finding.suggests_a_mistake for finding in findings):
        return (
            "Next, check the recipe's languages and columns with `lrmt-jobs data check`. "
            f"If they are right, the model needs more data or more training: {longer}."
        )
    if subject.teacher and outlook_of(findings) is not Outlook.GOOD:
        return f"Next, give the teacher more text to translate: `lrmt-jobs distil {subject.teacher} --text FILE`."
    if trend is Trend.IMPROVING:
        return f"Next, {longer}."
    if outlook_of(findings) is Outlook.GOOD and subject.translates:
        return f"Next, have a speaker correct its doubtful lines: `lrmt-jobs review {subject.run} --output FILE.xlsx`."
    if trend is None and test_rows < _FEW_ROWS and outlook_of(findings) is Outlook.DOUBTFUL:
        return f"Next, {more_data}. A test set of {test_rows:,} rows is too small to show a slight gain."
    return f"Next, {more_data}. More data usually helps more than any setting."


def _against_baseline(score: StoredScore, baseline: StoredScore, subject: Subject) -> Finding:
    place = f"{direction_in_words(score['direction'])}, on the {score['sentences']:,} test rows of {score['test_set']}"
    value = f"{score['value']:.1f} {LABELS[score['metric']]}"
    if not subject.was_trained:
        return Finding(f"{place}: nothing was trained, and the base model scores {value}.", Outlook.DOUBTFUL)
    is_untrained = score["details"].get("step") == STARTING_STEP and score["value"] == baseline["value"]
    if score["model"] == BASELINE or is_untrained:
        return Finding(
            f"{place}: training did not help, so the run keeps the model that it began with, at {value}.", Outlook.POOR
        )

    gain = score["value"] - baseline["value"]
    if score["metric"] in LOWER_IS_BETTER:
        gain = -gain
    figures = f"{value} against {baseline['value']:.1f}"
    p_value = score["details"].get("p_against_baseline")
    if not gain:
        return Finding(f"{place}: the model is no better than {subject.baseline}, at {figures}.", Outlook.DOUBTFUL)
    comparison = f"{place}: the model is {'better' if gain > 0 else 'worse'} than {subject.baseline}, at {figures}"
    if p_value is None:  # The score was stored before runs made this test themselves.
        hint = f"`lrmt-jobs compare {subject.run}:baseline {subject.run}` tells whether that is more than chance."
        return Finding(f"{comparison}. {hint}", Outlook.DOUBTFUL if gain > 0 else Outlook.POOR)
    if p_value < SIGNIFICANT_BELOW:
        return Finding(f"{comparison}, and by more than chance.", Outlook.GOOD if gain > 0 else Outlook.POOR)
    return Finding(
        f"{place}: the model is not clearly better than {subject.baseline}. The difference, {figures}, may be chance.",
        Outlook.DOUBTFUL,
    )


def _against_teacher(score: StoredScore, subject: Subject) -> Finding:
    teacher = score["details"]["teacher"]
    loss = teacher - score["value"]
    standing = f"Its teacher, {subject.teacher}, scores {teacher:.1f} on the same rows"
    outlook = Outlook.GOOD if loss <= _USUAL_COST_OF_DISTILLING else Outlook.DOUBTFUL
    if score["details"]["p_against_teacher"] >= SIGNIFICANT_BELOW:
        return Finding(f"{standing}, and the difference may be chance.", outlook)
    gap = f"{abs(loss):.1f} {'below' if loss > 0 else 'above'}"
    return Finding(f"{standing}, so it is {gap} its teacher, by more than chance.", outlook)


def _faults(score: StoredScore) -> Iterator[Finding]:
    """Yields what is wrong with the outputs themselves."""
    details, rows = score["details"], score["sentences"]
    for key, fault in _FAULTS.items():
        count = details.get(key, 0)
        if count >= _NOTABLE_SHARE * rows:
            is_spoiled = count >= _SPOILING_SHARE * rows
            outlook = Outlook.POOR if is_spoiled else Outlook.DOUBTFUL
            yield Finding(f"{count:,} of its {rows:,} outputs {fault}.", outlook, suggests_a_mistake=is_spoiled)
    if details.get("language_fit", 1) < _LEAST_LANGUAGE_FIT:
        sentence = "Its outputs look quite unlike the references, as if in the wrong language or another spelling."
        yield Finding(sentence, Outlook.POOR, suggests_a_mistake=True)
    if score["value"] < details.get("copying", 0):
        yield Finding(f"Merely copying the source scores higher, at {details['copying']:.1f}.", Outlook.POOR)


def _weaknesses(score: StoredScore) -> Iterator[Finding]:
    """Yields a warning if the score is too low for the model to be of much use, whatever it has beaten."""
    value, mismatched = score["value"], score["details"].get("mismatched")
    if mismatched is not None and value - mismatched < _LEAST_MEANING:
        yield Finding(
            f"That is barely above the {mismatched:.1f} that its outputs score against the wrong references, "
            "so they carry little of the meaning.",
            Outlook.POOR,
        )
    elif mismatched is not None and value < _ROUGH_CHRF:
        yield Finding(f"At under {_ROUGH_CHRF:.0f}, expect most of its translations to be wrong.", Outlook.DOUBTFUL)
    elif score["metric"] in LOWER_IS_BETTER and value > _MOSTLY_WRONG_WER:
        yield Finding("At that error rate, most of its words are wrong.", Outlook.DOUBTFUL)
