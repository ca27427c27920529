"""Lays an evaluation out as tables of text cells, each with its header first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from regard.evaluation.findings import PERCENTAGES, ClassFigures, Figures
from regard.evaluation.scoring import Score


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    text_columns: int
    """How many columns hold text, before those with numbers."""

    def lines(self) -> Iterator[str]:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        yield self.title
        for row in self.rows:
            cells = [
                text.ljust(width) if n < self.text_columns else text.rjust(width)
                for n, (text, width) in enumerate(zip(row, widths, strict=True))
            ]
            yield "  ".join(cells)


def summary(title: str, scores: Sequence[Score]) -> Table:
    rows = [["precision", *scores[0].metrics, "same as fp32", "inputs/s"]]
    for each in scores:
        same = "" if each.same_as_fp32 is None else f"{each.same_as_fp32:.1f}%"
        rows.append([each.precision, *_cells(each.metrics), same, f"{each.inputs_per_s:.1f}"])
    return Table(title, rows, text_columns=1)


def details(score: Score, most_rows: int) -> Iterator[Table]:
    """Yields the classes and the wrong pictures at one precision, the worst where many are."""
    if not most_rows or not score.classes:
        return
    is_regression = "MAE" in score.metrics
    if len(score.classes) > 1:
        yield _classes(score, most_rows, is_regression)
    if score.wrong:
        yield _mistakes(score, most_rows, is_regression)


def _classes(score: Score, most_rows: int, is_regression: bool) -> Table:
    def weakness(figures: ClassFigures) -> tuple[float, int]:
        error = (figures.metrics["MAE"] or 0) if is_regression else -(figures.metrics["F1"] or 0)
        return error, figures.pictures

    shown, count = score.classes, len(score.classes)
    heading, title = ("output", "Outputs") if is_regression else ("class", "Classes")
    title += f" at {score.precision}"
    if count > most_rows:
        shown = sorted(shown, key=weakness, reverse=True)[:most_rows]
        title += f": the {most_rows} weakest of {count}"
    rows = [[each.label, str(each.pictures), *_cells(each.metrics)] for each in shown]
    return Table(title, [[heading, "pictures", *shown[0].metrics], *rows], text_columns=1)


def _mistakes(score: Score, most_rows: int, is_regression: bool) -> Table:
    if is_regression:
        heading, title = "error", f"The largest errors at {score.precision}"
    else:
        heading, title = "score", f"{len(score.wrong)} wrong at {score.precision}"
        if len(score.wrong) > most_rows:
            title += f"; the {most_rows} surest mistakes"
    rows = [
        [each.file, _listed(each.expected), _listed(each.predicted), f"{each.severity:#.4g}"]
        for each in score.wrong[:most_rows]
    ]
    return Table(title, [["picture", "expected", "predicted", heading], *rows], text_columns=3)


def _cells(figures: Figures) -> list[str]:
    return [_figure(name, value) for name, value in figures.items()]


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name in PERCENTAGES:
        return f"{value:.2f}%"
    return f"{value:.2f}" if name == "BLEU" else f"{value:#.4g}"


def _listed(values: Sequence[str | float]) -> str:
    return "; ".join(each if isinstance(each, str) else f"{each:g}" for each in values) or "-"
