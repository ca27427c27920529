"""A translator's language pairs and prefixes: the user's options, over its own config."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import babel
import langcodes

from regard.errors import ExportError
from regard.export_options import ExportOptions
from regard.manifest import Direction
from regard.runtime.text.languages import closest, find_pairs, standard_code

_ENGLISH = babel.Locale("en")
_UNNAMED = "und"
_NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
# MADLAD's other tags name a script, a region or a task.
_MADLAD_TAG = re.compile(r"<2([a-z]{2,3}(?:_[A-Z][a-z]{3})?(?:_[A-Z]{2})?)>")


@dataclass(frozen=True)
class Languages:
    directions: list[Direction] = field(default_factory=list)
    tokens: dict[str, int] = field(default_factory=dict)
    """Of a multilingual model, by regard's code."""
    own_codes: dict[str, str] = field(default_factory=dict)
    """The tokenizer's codes for those."""

    @property
    def names(self) -> dict[str, str]:
        codes = (code for each in self.directions for code in (*each.sources, *each.targets))
        return {code: _name(code) for code in dict.fromkeys(codes)}


def declared_languages(config: Any, tokenizer: Any) -> Languages:
    if ids := getattr(tokenizer, "lang_code_to_id", None) or _nllb_ids(tokenizer):
        own = _shortest_codes(ids)
        everything = Direction(sources=list(own), targets=list(own))
        return Languages([everything], {code: ids[name] for code, name in own.items()}, own)
    if hasattr(tokenizer, "source_lang"):
        return Languages(_marian_directions(tokenizer))
    if tagged := _madlad_directions(tokenizer):
        return Languages(tagged)
    tasks = getattr(config, "task_specific_params", None) or {}
    return Languages(
        [
            Direction(sources=[found[1]], targets=[found[2]], prefix=settings.get("prefix", ""))
            for task, settings in tasks.items()
            if (found := re.fullmatch(r"translation_(.+)_to_(.+)", task))
        ]
    )


def choose_languages(declared: Languages, options: ExportOptions, prompted: bool) -> Languages:
    """A `prompted` model takes a prefix, so a new pair must say which, if only ''."""
    unnamed = all(each.sources == [_UNNAMED] for each in declared.directions)
    if unnamed and not options.pair:
        raise ExportError("The checkpoint names no language pair; give one, as --pair en:de.")
    if not options.pair and options.prefix is None:
        return declared
    pairs = options.pair or [
        f"{source}:{target}"
        for each in declared.directions
        for source in each.sources
        for target in each.targets
    ]
    directions = [_direction(pair, declared, options.prefix, prompted) for pair in pairs]
    return replace(declared, directions=directions)


def _direction(pair: str, declared: Languages, prefix: str | None, prompted: bool) -> Direction:
    parts = pair.split(":", 2) if ":" in pair else pair.split("-")
    if len(parts) < 2 or (":" not in pair and len(parts) > 2):
        raise ExportError(f"--pair {pair} must be two language codes, as en:de.")
    source, target = (_code(each, declared.tokens) for each in parts[:2])
    prefix = parts[2] if len(parts) > 2 else prefix
    if prefix is None:
        # A model that is told its target by a prefix is told so whatever the source is.
        inherited = find_pairs(declared.directions, source if prompted else "auto", target)
        if not inherited and (prompted or any(each.prefix for each in declared.directions)):
            raise ExportError(
                f"The checkpoint has no prefix for {source} to {target}; give --prefix, "
                "or --prefix '' if it was trained without one."
            )
        prefix = inherited[0].prefix if inherited else ""
    prefix = prefix.replace("{source}", _name(source)).replace("{target}", _name(target))
    return Direction(sources=[source], targets=[target], prefix=prefix)


def _code(typed: str, tokens: Mapping[str, int]) -> str:
    if tokens:
        if found := closest(typed, tuple(tokens)):
            return found
        raise ExportError(f"The tokenizer has no token for the language {typed!r}.")
    try:
        return standard_code(typed.strip())
    except ValueError:
        raise ExportError(
            f"{typed!r} is not a language code; for a private language use one such as qaa."
        ) from None


def _nllb_ids(tokenizer: Any) -> dict[str, int]:
    return {
        code: id for code, id in tokenizer.get_added_vocab().items() if _NLLB_CODE.fullmatch(code)
    }


def _marian_directions(tokenizer: Any) -> list[Direction]:
    """A model for a group of languages names only the group, so its sources need `--pair`."""
    sources = _languages(str(tokenizer.source_lang).split("+"))
    if codes := [token[2:-2] for token in tokenizer.supported_language_codes]:
        return [
            Direction(sources=sources or [_UNNAMED], targets=[code], prefix=f">>{own}<< ")
            for code, own in _shortest_codes(codes).items()
        ]
    targets = _languages([str(tokenizer.target_lang)])
    return [Direction(sources=sources, targets=targets)] if sources and targets else []


def _madlad_directions(tokenizer: Any) -> list[Direction]:
    """A tag such as `<2de>` names the target, and any of the languages may be the source."""
    tags = filter(None, map(_MADLAD_TAG.fullmatch, tokenizer.get_vocab()))
    own = _shortest_codes(sorted(tag[1] for tag in tags))
    return [
        Direction(sources=list(own), targets=[code], prefix=f"<2{tag}> ")
        for code, tag in own.items()
    ]


def _languages(codes: Sequence[str]) -> list[str]:
    return [code for code in _shortest_codes(codes) if code in _ENGLISH.languages and code != "mul"]


def _shortest_codes(own_codes: Iterable[str]) -> dict[str, str]:
    """Standard codes, with a script only where the model has a language in two: `de`, `zh-Hant`."""
    standard: dict[str, str] = {}
    for own in own_codes:
        with contextlib.suppress(ValueError):
            code = standard_code(own)
            # Akan and Twi, for one, share a standard code.
            standard[own.replace("_", "-") if code in standard else code] = own
    languages = [code.partition("-")[0] for code in standard]
    return {
        language if languages.count(language) == 1 else code: own
        for language, (code, own) in zip(languages, standard.items(), strict=True)
    }


def _name(code: str) -> str:
    tag = langcodes.get(code)
    name = _ENGLISH.languages.get(tag.language, code)
    details = _ENGLISH.scripts.get(tag.script) or _ENGLISH.territories.get(tag.territory)
    return f"{name} ({details})" if details else str(name)
