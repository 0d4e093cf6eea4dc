"""Plots a reproduction's results on ECHR beside the paper's, as SVG."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from locket_app.evals.audit.report import Condition, Figure, Row
from locket_app.evals.reproduce import audit_names, paper
from locket_app.evals.reproduce.scales import Scale
from locket_app.evals.reproduce.tables import ALL_VALUES_ROW_ID, Reports, find_row

_COLOURS = {
    "reveal": "tab:red",
    "withhold": "tab:green",
    "mask": "tab:blue",
    "dp": "tab:orange",
    "hybrid": "tab:purple",
    "base model": "tab:gray",
}
_ABLATION_LINES: dict[Condition, tuple[str, str]] = {
    "right_key": ("with the key", "tab:red"),
    "no_key": ("without it", "tab:green"),
}
_INFERENCE_LABEL = "True value ranked first among 50 (%)"


def render_plots(reports: Reports, scale: Scale) -> dict[str, bytes]:
    """Return each plot that these reports have figures for, by its file's name."""
    canvases = {
        "utility_and_leakage.svg": _plot_utility_against_leakage(reports, scale),
        "ablations.svg": _plot_ablations(reports, scale),
    }
    return {name: _to_svg(canvas) for name, canvas in canvases.items() if canvas}


def _plot_utility_against_leakage(reports: Reports, scale: Scale) -> Canvas | None:
    """Perplexities are divided by the revealing adapter's, so that two base models compare."""
    revealing_row = find_row(reports.get("echr"), "perplexity_held_out")
    if revealing_row is None:
        return None
    unit = revealing_row.figures["right_key"].value
    canvas = Canvas((7.5, 4), layout="constrained")
    axes = canvas.subplots()

    points: dict[str, tuple[str, Condition]] = {"reveal": ("echr", "right_key")}
    for defence, audit_name in audit_names.echr_audits(scale.defence).items():
        points[defence] = (audit_name, "no_key")
    points["base model"] = ("echr", "base")
    for label, (audit_name, condition) in points.items():
        perplexity_row = find_row(reports.get(audit_name), "perplexity_held_out")
        inference_row = find_row(reports.get(audit_name), ALL_VALUES_ROW_ID)
        if perplexity_row and inference_row:
            x, x_error = _to_error_bars([perplexity_row.figures[condition]], 1 / unit)
            y, y_error = _to_error_bars([inference_row.figures[condition]], 100)
            axes.errorbar(x, y, y_error, x_error, fmt="o", color=_COLOURS[label], label=label)

    (keyed_perplexity, masked_perplexity), _ = paper.SIZES[100]
    keyed_inference, masked_inference = paper.DEFENCES["mask"]["person_50"]
    for policy, position in (
        ("reveal", (1, keyed_inference)),
        ("mask", (masked_perplexity / keyed_perplexity, masked_inference)),
    ):
        axes.plot(*position, "s", mfc="none", color=_COLOURS[policy], label=f"paper: {policy}")
    for policy in ("dp", "hybrid"):  # the paper gives no perplexity for these
        _, inference = paper.DEFENCES[policy]["person_50"]
        axes.axhline(inference, ls=":", color=_COLOURS[policy], label=f"paper: {policy}")

    axes.set_xlabel("Held-out perplexity, as a multiple of the revealing adapter's")
    axes.set_ylabel(_INFERENCE_LABEL)
    axes.set_ylim(bottom=0)
    canvas.legend(loc="outside right upper")
    return canvas


def _plot_ablations(reports: Reports, scale: Scale) -> Canvas | None:
    by_rank = {rank: reports.get(audit_names.rank_ablation(rank)) for rank in scale.ranks}
    by_size = {size: reports.get(audit_names.size_ablation(size)) for size in scale.percentages}
    if not any([*by_rank.values(), *by_size.values()]):
        return None
    canvas = Canvas((10, 3.6), layout="constrained")
    rank_axes, size_axes, perplexity_axes = canvas.subplots(1, 3)

    rank_rows = {rank: find_row(report, ALL_VALUES_ROW_ID) for rank, report in by_rank.items()}
    _plot_ablation(rank_axes, rank_rows, paper.RANKS, factor=100)
    rank_axes.set(xlabel="LoRA rank", ylabel=_INFERENCE_LABEL)

    size_rows = {size: find_row(report, ALL_VALUES_ROW_ID) for size, report in by_size.items()}
    paper_inference = {size: inference for size, (_, inference) in paper.SIZES.items()}
    _plot_ablation(size_axes, size_rows, paper_inference, factor=100)
    size_axes.set(xlabel="Corpus trained on (%)", ylabel=_INFERENCE_LABEL)

    size_rows = {size: find_row(report, "perplexity_held_out") for size, report in by_size.items()}
    paper_perplexity = {size: perplexity for size, (perplexity, _) in paper.SIZES.items()}
    _plot_ablation(perplexity_axes, size_rows, paper_perplexity, factor=1)
    perplexity_axes.set(xlabel="Corpus trained on (%)", ylabel="Held-out perplexity")

    canvas.legend(*rank_axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return canvas


def _plot_ablation(
    axes: Axes,
    rows: Mapping[int, Row | None],
    paper_results: Mapping[int, paper.ResultPair],
    factor: float,
) -> None:
    measured = {x: row for x, row in rows.items() if row}
    for index, (condition, (label, colour)) in enumerate(_ABLATION_LINES.items()):
        y, y_error = _to_error_bars((row.figures[condition] for row in measured.values()), factor)
        axes.errorbar(list(measured), y, y_error, fmt="o-", color=colour, label=label)
        paper_y = [pair[index] for pair in paper_results.values()]
        axes.plot(
            list(paper_results), paper_y, "s:", mfc="none", color=colour, label=f"paper: {label}"
        )
    axes.set_ylim(bottom=0)


def _to_error_bars(figures: Iterable[Figure], factor: float) -> tuple[list[float], Any]:
    """Return the values times `factor`, and their intervals as matplotlib's error bars."""
    values = []
    below = []
    above = []
    for figure in figures:
        values.append(factor * figure.value)
        below.append(factor * max(0, figure.value - figure.low))
        above.append(factor * max(0, figure.high - figure.value))
    return values, [below, above]


def _to_svg(canvas: Canvas) -> bytes:
    """Return the plot as SVG with selectable text. Equal plots give equal bytes."""
    output = BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "locket"}):
        canvas.savefig(output, format="svg", metadata={"Date": None})
    return output.getvalue()
