"""The data report as text for people."""

from collections.abc import Iterator

from lrmt.api.views.data_words import REASONS, changed_characters, letter_lines
from lrmt.api.views.wording import Record, duration
from lrmt.jobs.languages.names import language_in_words
from lrmt.ui.cli.layout import sections, visible

_CHARACTERS_SHOWN = 12


def data_page(report: Record, verbose: bool, with_warnings: bool = True) -> str:
    """Unless it is `verbose`, it shows one example of each repair and drop. A run's notes have its warnings already."""
    corpora = ["\n".join(_corpus_lines(name, corpus, verbose)) for name, corpus in report["corpora"].items()]
    added = f"Tokens added to the model: {' '.join(map(visible, tokens))}" if (tokens := report["added_tokens"]) else ""
    pairs = report.get("language_pairs") or [report["languages"]]  # Older reports have only the one pair.
    names = (" to ".join(map(language_in_words, dict.fromkeys(pair.values()))) for pair in pairs)
    mixes = [
        f"Phase {phase} draws " + ", ".join(f"{share:.0%} from {name}" for name, share in shares.items())
        for phase, shares in report["phases"].items()
        if len(shares) > 1
    ]
    warnings = "\n".join(f"Warning: {each}" for each in report["warnings"] if with_warnings)
    letters = "\n".join(letter_lines(report))
    return sections(warnings, f"Languages: {', '.join(names)}", *corpora, letters, "\n".join(mixes), added)


def _example_lines(row: Record) -> Iterator[str]:
    if "after" in row:
        yield f"    line {row['line']}: {changed_characters(row['before'], row['after'])}"
        yield f"      before  {visible(row['before'])}"
        yield f"      after   {visible(row['after'])}"
    else:
        yield f"    line {row['line']}: {visible(row['source'])}  |  {visible(row['target'])}"


def _corpus_lines(name: str, corpus: Record, verbose: bool) -> Iterator[str]:
    kept = ", ".join(f"{count:,} {part}" for part, count in corpus["kept"].items()) or "none"
    if seconds := corpus.get("seconds"):
        kept += f" ({', '.join(map(duration, seconds.values()))})"
    yield f"{name}: read {corpus['rows']:,} rows; kept {kept}"
    for kind in ("repaired", "dropped", "suspect"):
        for reason, count in corpus[kind].items():
            yield f"  {kind} {count:,}: {REASONS[reason]}"
            for row in corpus["examples"][reason][: None if verbose else 1]:
                yield from _example_lines(row)
    if unknown := corpus.get("unknown_characters"):
        yield f"  {len(unknown):,} characters are <unk> to the base model:"
        for each in unknown[:_CHARACTERS_SHOWN]:
            code = ord(each["character"])
            outcome = "added" if each["added"] else "not added"
            where = f"{each['count']:,} times, as on line {each['line']}"
            yield f"      {visible(each['character'])} U+{code:04X}, {where}; {outcome}"
    for part, length in corpus.get("over_length", {}).items():
        outcome = "left out" if part == "train" else "cut"
        about = "about " if length["estimated"] else ""
        yield f"  {about}{length['rows']:,} {part} rows are over {length['tokens']} tokens, and will be {outcome}"
    if corpus["dropped"].keys() - {"empty", "low_score"}:
        yield f"  every dropped row: {corpus['dropped_file']}" if verbose else "  --verbose shows more of these rows."
