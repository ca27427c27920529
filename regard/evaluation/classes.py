"""Matches the class names in a data set to a model's classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from regard.errors import InputError

NEGATIVE, POSITIVE = 0, 1
_ANSWERS = {
    **dict.fromkeys(("0", "false", "no", "negative", "neg"), NEGATIVE),
    **dict.fromkeys(("1", "true", "yes", "positive", "pos"), POSITIVE),
}


class Classes:
    """Finds a class by its label, then by a looser spelling or one of its names, then by index."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._ways: list[dict[str, set[int]]] = [defaultdict(set) for _ in range(4)]
        exact, loose, named, numbered = self._ways
        for index, label in enumerate(labels):
            exact[label].add(index)
            loose[loosely(label)].add(index)
            for name in label.split(","):
                named[loosely(name)].add(index)
            numbered[str(index)].add(index)
        self._example = labels[0]

    def knows(self, name: str) -> bool:
        return bool(self._fitting(name))

    def find(self, name: str, place: str) -> int:
        if len(found := self._fitting(name)) == 1:
            return min(found)
        if found:
            raise InputError(f"{place}: {name!r} fits classes {sorted(found)}; give the index.")
        raise InputError(
            f"{place}: the model has no class {name!r}; give an index from 0, or a label such as "
            f"{self._example!r}."
        )

    def finish(self) -> None:
        """Called once every name has been found."""

    def _fitting(self, name: str) -> set[int]:
        keys = name, loosely(name), loosely(name), _as_number(name)
        return next(filter(None, map(dict.get, self._ways, keys)), set())


class YesOrNo(Classes):
    """For a head with one logit. Its label is the positive class; one other name is negative."""

    def __init__(self, label: str) -> None:
        super().__init__([label])
        self._other = self._other_place = ""
        self._has_positive = False

    def knows(self, name: str) -> bool:
        return yes_or_no(name) is not None or super().knows(name)

    def find(self, name: str, place: str) -> int:
        if self.knows(name):
            answer = NEGATIVE if yes_or_no(name) is False else POSITIVE
            self._has_positive |= answer == POSITIVE
            return answer
        if self._other and loosely(self._other) != loosely(name):
            raise self._unknown(f"{self._other!r} or {name!r}", place)
        self._other, self._other_place = name, place
        return NEGATIVE

    def finish(self) -> None:
        if self._other and not self._has_positive:  # it may be the positive class, misspelled
            raise self._unknown(repr(self._other), self._other_place)

    def _unknown(self, names: str, place: str) -> InputError:
        return InputError(
            f"{place}: the model has one output, {self._example!r}, and no class {names}; call the "
            "positive class so, or give the classes as 1 and 0."
        )


def classes_of(labels: Sequence[str]) -> Classes:
    return YesOrNo(labels[0]) if len(labels) == 1 else Classes(labels)


def yes_or_no(mark: str) -> bool | None:
    """Reads a mark such as `1`, `0.0`, `yes` or `FALSE`. Anything else gives None."""
    answer = _ANSWERS.get(loosely(_as_number(mark)))
    return None if answer is None else answer == POSITIVE


def _as_number(name: str) -> str:
    return re.sub(r"^0+(?=\d)|(?<=\d)(\.0*)?([eE]\+0+)?$", "", name)


def loosely(name: str) -> str:
    """Spells a name so that case, underscores and spacing do not matter."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
