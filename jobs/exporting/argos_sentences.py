"""The sentence splitter of an Argos package.

Argos cuts paragraphs with a MiniSBD model, and downloads one if the package has none. There is none for most small
languages. A MiniSBD model is an ONNX graph that labels each character, so we write a graph that applies two regular
expressions to the characters around it. They are a short form of our own rules, and use what the run has learned.
"""

import json
import re
import unicodedata
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import regex
from onnx import TensorProto, helper, numpy_helper

from lrmt.jobs.languages.sentence_marks import SMALL_NUMBER, find_marks
from lrmt.jobs.languages.sentence_rules import SentenceRules

# The expressions see so many characters up to a possible end, then a line feed, and then so many after it.
_BEFORE = 16
_AFTER = 4
_CLOSERS = r"""\p{Pe}\p{Pf}"'“"""
# These are initials, dotted forms such as U.S, and titles such as Dr, Mrs and Prof.
_ABBREVIATIONS = [r"\p{Lu}\p{M}*", r"\p{L}\.\p{L}{1,2}", "[A-Z][a-z]", "[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{2,3}"]
_TITLES = ["Gen", "Hon", "Prof", "Rev", "Sra", "vs"]
# The graph has a short table of characters, in which one letter stands for all those of its kind.
_STAND_INS = {"Lu": "Ä", "Ll": "ä", "Mn": "\u0301", "Mc": "\u0301", "Nd": "0"}
_ANY_OTHER = "あ"
_LISTED_CODE_POINTS = range(0x20, 0x20000)
# MiniSBD takes the likeliest of three labels: inside a word, the end of a word, and the end of a sentence.
_LABELS = np.array([[1, 0, 0], [0, 0, 1]], np.float32)
_OPSET = 20  # It is the first to have regular expressions.


class SentenceSplitter:
    """Cuts paragraphs in one language, either here or, through `save`, in Argos."""

    def __init__(self, rules: SentenceRules) -> None:
        spelt_out = set("".join([*rules.abbreviations, *rules.full_stops]))
        self._seen_as = {}
        for character in map(chr, _LISTED_CODE_POINTS):
            category = unicodedata.category(character)
            if character.isascii() or category.startswith("P") or character in spelt_out:
                self._seen_as[character] = character
            elif category in _STAND_INS:
                self._seen_as[character] = _STAND_INS[category]
        marks = [each for each in dict.fromkeys(self._seen_as.values()) if any(find_marks(each, rules))]
        self._end = _end_pattern([*marks, *rules.full_stops])
        self._exception = _exception_pattern(rules)

    def split(self, paragraph: str) -> list[str]:
        """Returns the sentences that Argos finds in a paragraph."""
        text = " ".join(paragraph.split())
        seen = " " * _BEFORE + "".join(self._seen_as.get(each, _ANY_OTHER) for each in text) + " " * _AFTER
        end, exception = regex.compile(self._end), regex.compile(self._exception)
        cuts = []
        for cut in range(1, len(text)):
            window = f"{seen[cut : cut + _BEFORE]}\n{seen[cut + _BEFORE : cut + _BEFORE + _AFTER]}"
            if end.fullmatch(window) and not exception.fullmatch(window):
                cuts.append(cut)
        return [text[start:stop].strip() for start, stop in pairwise([0, *cuts, len(text)]) if start < stop]

    def save(self, path: Path) -> None:
        """Writes the splitter as a MiniSBD model."""
        table = [" ", _ANY_OTHER, *dict.fromkeys(self._seen_as.values())]
        rows = {character: row for row, character in enumerate(table)}
        units = {"<PAD>": 0, "<UNK>": 1} | {character: rows[seen] for character, seen in self._seen_as.items()}
        model = helper.make_model_gen_version(self._graph(table), opset_imports=[helper.make_opsetid("", _OPSET)])
        settings = {"config": {"feat_funcs": ["space_before"]}, "vocab": {"_unit2id": units}}
        helper.set_model_props(model, {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()})
        onnx.save(model, path)

    def _graph(self, table: list[str]) -> onnx.GraphProto:
        """It takes the characters' rows in `table` [paragraphs, length], and gives labels [paragraphs, length, 3]."""
        constants = {
            "table": np.array(table, object),
            "padding": np.array([0, _BEFORE - 1, 0, _AFTER + 1], np.int64),
            "along_text": np.array([1], np.int64),
            "line_feed": np.array("\n", object),
            "window_0": np.array("", object),
            "labels": _LABELS,
        }
        nodes = [
            helper.make_node("Pad", ["units", "padding"], ["padded"]),
            helper.make_node("Gather", ["table", "padded"], ["text"]),
        ]
        # Each shifted copy of the text adds one character to the window of every position.
        columns = []
        for shift in range(_BEFORE + _AFTER):
            constants[f"start_{shift}"] = np.array([shift], np.int64)
            constants[f"stop_{shift}"] = np.array([shift - _BEFORE - _AFTER], np.int64)
            columns.append(f"shifted_{shift}")
            nodes.append(
                helper.make_node("Slice", ["text", f"start_{shift}", f"stop_{shift}", "along_text"], columns[-1:])
            )
        columns.insert(_BEFORE, "line_feed")
        for index, column in enumerate(columns):
            nodes.append(helper.make_node("StringConcat", [f"window_{index}", column], [f"window_{index + 1}"]))
        window = f"window_{len(columns)}"
        nodes += [
            helper.make_node("RegexFullMatch", [window], ["may_end"], pattern=self._end),
            helper.make_node("RegexFullMatch", [window], ["is_exception"], pattern=self._exception),
            helper.make_node("Not", ["is_exception"], ["is_no_exception"]),
            helper.make_node("And", ["may_end", "is_no_exception"], ["ends"]),
            helper.make_node("Cast", ["ends"], ["row"], to=TensorProto.INT64),
            helper.make_node("Gather", ["labels", "row"], ["scores"]),
        ]
        inputs = [
            helper.make_tensor_value_info("units", TensorProto.INT64, ["paragraphs", "length"]),
            # MiniSBD always passes these, and the graph does not read them.
            helper.make_tensor_value_info("features", TensorProto.FLOAT, ["paragraphs", "length", 1]),
        ]
        output = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["paragraphs", "length", 3])
        tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
        return helper.make_graph(nodes, "sentence_ends", inputs, [output], tensors)


def _end_pattern(marks: list[str]) -> str:
    """A space must follow a mark that has other uses, as the period has. A script's own full stop needs none."""
    any_mark = "|".join(map(re.escape, marks))
    own = "".join(mark for mark in marks if len(mark) == 1 and not mark.isascii() and mark != "…")
    return rf".*(?:{any_mark})[{_CLOSERS}]*\n .*|.*[{own}][{_CLOSERS}]*\n[^{own}{_CLOSERS}.?!].*"


def _exception_pattern(rules: SentenceRules) -> str:
    shapes = "|".join([*_ABBREVIATIONS, *_TITLES])
    learned = [re.escape(each).replace(re.escape(SMALL_NUMBER), "[0-9]{1,2}") for each in rules.abbreviations]
    abbreviation = "|".join([rf"(?:{shapes})\.", *learned])
    exceptions = [
        rf".*[^\p{{L}}\p{{M}}0-9'’°](?:{abbreviation})\n.*",
        r" {2,}[0-9]+\.\n.*",  # A list's number begins the paragraph.
        r".*\n +\p{Po}? *",  # Nothing but a mark is left.
    ]
    if not rules.lower_case_starts:
        exceptions.append(rf".*[.?!…][{_CLOSERS}]*\n +\p{{Ll}}.*")
    if rules.full_stops and "." not in rules.full_stops:
        exceptions.append(r".*\p{Lo}\p{M}*\.\n.*")  # Text with a full stop of its own has periods in abbreviations.
    return "|".join(exceptions)
