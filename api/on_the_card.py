"""Translating many lines on the graphics card, while the queue has no use for it."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from lrmt.api.context import transaction
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.documents.translated import TranslatedLine
from lrmt.scheduler import queue
from lrmt.scheduler.settings import Settings
from lrmt.worker.borrowed_card import BorrowedCard
from lrmt.worker.devices import find_device

# This is characters times the weights in the model's layers. Less work is done on a CPU before a card has loaded the
# model. It comes to about 40 sentences for NLLB-600M, and 600 for t5-small.
LEAST_WORK = 1.5e12

logger = logging.getLogger(__name__)


class CardTranslator:
    """Takes lines off a translator on the CPU. `arguments` are those with which `opener` opens it on the card."""

    def __init__(self, opener: str, arguments: list[Any], layer_weights: int) -> None:
        self._opener = opener
        self._arguments = arguments
        self._layer_weights = layer_weights
        self._has_failed = False

    @cached_property
    def _card(self) -> BorrowedCard | None:
        device = find_device()
        lock_folder = Settings.from_environment().lock_folder
        return None if device == "cpu" else BorrowedCard(lock_folder, device, self._opener, self._arguments)

    def __call__(self, lines: Sequence[str]) -> list[TranslatedLine] | None:
        """Returns the translated lines, or None if the CPU is to do them."""
        is_worth_it = sum(map(len, lines)) * self._layer_weights >= LEAST_WORK
        if not is_worth_it or self._has_failed or not self._card:
            return None
        if not self._card.is_held:
            with transaction() as session:
                if queue.head(session):
                    return None
        try:
            translated: list[TranslatedLine] | None = self._card.call(list(lines))
        except LrmtError as error:
            self._has_failed = True
            logger.warning("Translating on the CPU, because the card could not be used: %s", error)
            return None
        return translated
