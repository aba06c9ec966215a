"""Reading a recipe's YAML into a plain tree of bounded size."""

from typing import Any

import yaml

from lrmt.jobs.core.errors import InputError

MAX_DEPTH = 50
_MAX_REPEATED_CHARACTERS = 100_000


def parse_yaml(text: bytes | str, origin: str) -> Any:
    """Each use of an anchor becomes a copy, so that changing one place changes no other."""
    try:
        _check_structure(text, origin)
        return _unshared(yaml.safe_load(text))
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{origin} is not valid YAML{_explain_syntax(error)}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin} is not valid YAML in UTF-8. Save it as plain text, in that encoding.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{origin} is not valid YAML: a date or number is impossible. Put quotes around it.") from None
    except (LookupError, AttributeError):  # what PyYAML raises for a value such as `!!bool perhaps`
        raise InputError(f"{origin} is not valid YAML: a value does not fit its !! tag. Remove the tag.") from None


def _explain_syntax(error: yaml.MarkedYAMLError) -> str:
    """The parser's own words are about its tokens, so this gives the place and the usual causes instead."""
    lines = dict.fromkeys(str(mark.line + 1) for mark in (error.context_mark, error.problem_mark) if mark)
    place = f", at line {' or '.join(lines)}" if lines else ""
    if "\\t" in str(error.problem):
        return f"{place}: indent with spaces, and not with tabs."
    return f"{place}. Check the indentation, close each bracket and quote, and put quotes around text with : or #."


def _check_structure(text: bytes | str, origin: str) -> None:
    """Runs before any value is built, because PyYAML expands merge keys without limit while it builds them."""
    composer = _CheckingComposer(text, origin)
    try:
        composer.get_single_node()
    finally:
        composer.dispose()


class _CheckingComposer(yaml.SafeLoader):
    """Refuses repeated keys, deep nesting, and anchors that hold themselves or multiply."""

    def __init__(self, text: bytes | str, origin: str) -> None:
        super().__init__(text)
        self._origin = origin
        self._depth = 0
        self._repeated_characters = 0
        # Of each finished node, as if its aliases were written out.
        self._characters: dict[yaml.Node, int] = {}
        self._levels: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        self._check_depth(self._depth + 1, line)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            self._check_alias(node, event.anchor, line)
        else:
            self._check_keys(node)
            self._record_size(node)
        return node

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(line, f"values are nested more than {MAX_DEPTH} levels deep. A recipe needs only a few")

    def _check_alias(self, node: yaml.Node, anchor: str | None, line: int) -> None:
        if node not in self._characters:
            raise self._refusal(line, f"the anchor &{anchor} is used inside itself. Remove *{anchor} there")
        self._check_depth(self._depth + self._levels[node], line)
        self._repeated_characters += self._characters[node]
        if self._repeated_characters > _MAX_REPEATED_CHARACTERS:
            raise self._refusal(
                line,
                f"its anchors repeat more than {_MAX_REPEATED_CHARACTERS:,} characters. "
                f"Use fewer aliases, such as *{anchor}, inside other anchors",
            )

    def _check_keys(self, node: yaml.Node) -> None:
        """PyYAML lets the second of two equal keys win, which would silently drop a corpus."""
        if not isinstance(node, yaml.MappingNode):
            return
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise self._refusal(key.start_mark.line + 1, f"the key '{key.value}' appears twice. Remove one")
                seen.add(key.value)

    def _record_size(self, node: yaml.Node) -> None:
        if isinstance(node, yaml.ScalarNode):
            self._characters[node], self._levels[node] = 1 + len(node.value), 1
            return
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        self._characters[node] = 1 + sum(self._characters[child] for child in children)
        self._levels[node] = 1 + max((self._levels[child] for child in children), default=0)

    def _refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._origin}, line {line}: {problem}.")


def _unshared(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unshared(item) for item in value]
    return value
