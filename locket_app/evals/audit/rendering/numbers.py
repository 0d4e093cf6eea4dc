"""Formats figures for the report."""

from locket_app.evals.audit.report import Figure, Unit


def format_number(value: float, unit: Unit) -> str:
    """Return a value as the report shows it, such as "12.5%", "0.54" or "6.6 bits"."""
    match unit:
        case "share":
            return f"{value:.1%}".replace(".0%", "%")
        case "auc":
            return f"{value:.2f}"
        case "bits":
            return f"{value:.1f} bits"
        case "perplexity":
            if value >= 1e6:
                return f"{value:.1e}"
            return f"{value:,.1f}" if value < 100 else f"{value:,.0f}"


def format_interval(figure: Figure, unit: Unit) -> str:
    """Return the confidence interval, such as "2.1 to 8.5%"."""
    low = format_number(figure.low, unit).removesuffix("%").removesuffix(" bits")
    high = format_number(figure.high, unit).removesuffix(" bits")
    return f"{low} to {high}"


def format_utc_time(created_at: str) -> str:
    """Return a report's ISO time to the minute, such as "2026-03-01 14:05 UTC"."""
    return f"{created_at[:16].replace('T', ' ')} UTC"


def format_sample_size(figure: Figure) -> str:
    """Return "3 of 40" for a rate, and "n = 40" for any other figure."""
    return f"n = {figure.n:,}" if figure.count is None else f"{figure.count:,} of {figure.n:,}"
