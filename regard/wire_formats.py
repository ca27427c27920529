"""Translations in the formats that clients expect, for HTTP and the command line."""

from collections.abc import Sequence
from typing import Any

from regard.runtime.translation.assembly import Translated


def libre_answer(
    results: Sequence[Translated], listed: bool = False, alternatives: bool = False
) -> dict[str, Any]:
    """Make LibreTranslate's answer. Where the request held a list, so does each field."""
    columns: dict[str, list[Any]] = {"translatedText": [each.text for each in results]}
    if any(each.detected for each in results):
        columns["detectedLanguage"] = [each.detected for each in results]
    if alternatives:
        columns["alternatives"] = [each.alternatives for each in results]
    warnings = [
        f"q[{index}]: {warning}" if listed else warning
        for index, each in enumerate(results)
        for warning in each.warnings
    ]
    content = {name: column if listed else column[0] for name, column in columns.items()}
    return content | {"warnings": warnings} if warnings else content


def hub_answer(result: Translated) -> dict[str, Any]:
    """Make the answer of Hugging Face's form."""
    content: dict[str, Any] = {"translation_text": result.text}
    return content | {"warnings": result.warnings} if result.warnings else content


def attention_answer(result: Translated, alternatives: bool = False) -> dict[str, Any]:
    return libre_answer([result], alternatives=alternatives) | {"sentences": result.sentences}
