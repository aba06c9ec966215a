"""Cutting a text short for display."""


def cut_short(text: str, most_characters: int) -> str:
    """Returns the text, or its start and an ellipsis if it has more characters than that."""
    return text if len(text) <= most_characters else text[: most_characters - 1] + "…"
