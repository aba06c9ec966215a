"""The data report as text for people."""

from collections.abc import Iterator

from lrmt.api.views.data_words import REASONS, letter_lines
from lrmt.api.views.wording import Record, duration
from lrmt.ui.cli.output import sections, visible

_CHARACTERS_SHOWN = 12


def data_page(report: Record) -> str:
    corpora = ["\n".join(_corpus_lines(name, corpus)) for name, corpus in report["corpora"].items()]
    added = f"Tokens added to the model: {' '.join(map(visible, tokens))}" if (tokens := report["added_tokens"]) else ""
    pairs = report.get("language_pairs") or [report["languages"]]  # Older reports have only the one pair.
    languages = "Languages: " + ", ".join(" to ".join(dict.fromkeys(pair.values())) for pair in pairs)
    mixes = [
        f"Phase {phase} draws " + ", ".join(f"{share:.0%} from {name}" for name, share in shares.items())
        for phase, shares in report["phases"].items()
        if len(shares) > 1
    ]
    warnings = "\n".join(f"Warning: {each}" for each in report["warnings"])
    return sections(languages, *corpora, "\n".join(letter_lines(report)), "\n".join(mixes), added, warnings)


def _corpus_lines(name: str, corpus: Record) -> Iterator[str]:
    kept = ", ".join(f"{count:,} {part}" for part, count in corpus["kept"].items()) or "none"
    if seconds := corpus.get("seconds"):
        kept += f" ({', '.join(map(duration, seconds.values()))})"
    yield f"{name}: read {corpus['rows']:,} rows; kept {kept}"
    for kind in ("repaired", "dropped", "suspect"):
        for reason, count in corpus[kind].items():
            yield f"  {kind} {count:,}: {REASONS[reason]}"
            for row in corpus["examples"][reason]:
                yield f"      line {row['line']}: {visible(row['source'])}  |  {visible(row['target'])}"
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
        yield f"  every dropped row: {corpus['dropped_file']}"
