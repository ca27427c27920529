"""The models that a server holds, and which of them answers a request."""

from collections.abc import Sequence
from typing import TypeVar

from regard.catalog import Entry
from regard.errors import InputError, NotReadyError, UnknownModelError
from regard.runtime.device import Device
from regard.runtime.loading import load_model
from regard.runtime.model import Model
from regard.runtime.text.languages import find_pairs, require_pairs
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.settings import ModelSettings

Kind = TypeVar("Kind", bound=Model)


class Registry:
    def __init__(self) -> None:
        self._ranks: dict[Model, int] = {}

    def load(self, entries: Sequence[Entry], settings: ModelSettings, device: Device) -> None:
        """One after another, and none serves until all are up: see `Device.captured_sizes`."""
        self._ranks = {
            load_model(entry.name, entry.bundle, settings, device): entry.rank for entry in entries
        }

    @property
    def healthy(self) -> bool:
        return all(model.healthy for model in self._ranks)

    def models(self) -> list[Model]:
        if not self._ranks:
            raise NotReadyError("The models are still loading; try again shortly.")
        return list(self._ranks)

    def classifier(self, name: str | None) -> Classifier:
        return self.first(self._candidates(Classifier, name))

    def translators(self) -> list[Translator]:
        return [model for model in self.models() if isinstance(model, Translator)]

    def source_languages(self) -> tuple[str, ...]:
        directions = (each for model in self.translators() for each in model.spec.directions)
        return tuple(dict.fromkeys(code for each in directions for code in each.sources))

    def able_translators(
        self, name: str | None, source: str, target: str
    ) -> dict[Translator, list[str]]:
        """Those that can do the job, each with the source languages that fit."""
        translators = self._candidates(Translator, name)
        able = {
            each: [pair.source for pair in pairs]
            for each in translators
            if (pairs := find_pairs(each.spec.directions, source, target))
        }
        if not able:  # raises, with the pairs that are served
            require_pairs([d for each in translators for d in each.spec.directions], source, target)
        return able

    def first(self, able: list[Kind]) -> Kind:
        first = [model for model in able if self._ranks[model] == self._ranks[able[0]]]
        if len(first) > 1:
            names = ", ".join(model.name for model in first)
            raise InputError(f"Several models could answer; set model to one of {names}.")
        return first[0]

    def _candidates(self, kind: type[Kind], name: str | None) -> list[Kind]:
        models = self.models()
        if name and not (models := [model for model in models if model.name == name]):
            known = ", ".join(model.name for model in self._ranks)
            raise UnknownModelError(f"No model is called {name[:80]!r}; the models are {known}.")
        if found := [model for model in models if isinstance(model, kind)]:
            return found
        job = kind.__name__.lower()
        raise InputError(f"{name} is not a {job}." if name else f"This server has no {job}.")
