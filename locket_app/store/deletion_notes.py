"""Tells the owner what a deletion does to the fallback, before it and after it."""

from collections.abc import Iterator, Sequence

from locket_app.core import shipped
from locket_app.core.formatting import format_list
from locket_app.store.forgetting import Forgetting, Replacement
from locket_app.store.home import Home
from locket_app.store.manifest import UNTRAINED


def describe_forgetting(home: Home, plans: Sequence[Forgetting], *, is_done: bool) -> list[str]:
    """Return whole sentences about the plans. There are none if no other adapter has the data."""
    sentences = []
    for plan in plans:
        name = f"the fallback, {plan.adapter}," if plan.adapter == home.fallback else plan.adapter
        if plan.versions:
            numbers = sorted(version.number for version in plan.versions)
            noun = "Version" if len(numbers) == 1 else "Versions"
            verb = "will be" if not is_done else "was" if len(numbers) == 1 else "were"
            sentences.append(
                f"{noun} {format_list(numbers)} of {name} held this data, and {verb} deleted."
            )
        if plan.damaged_folders:
            verb = "were" if is_done else "will be"
            sentences.append(f"Damaged versions of {name} may have held it, and {verb} deleted.")
        if replacement := plan.live_replacement:
            verb = "now answers" if is_done else "will answer"
            sentences.append(f"In its place, {_describe_weights(home, replacement)} {verb}.")
            sentences += _iter_losses(home, plan.adapter, replacement)
        if plan.is_live_version_damaged:
            sentences.append(
                f"Warning: {name} is damaged, and may still hold this data. Restore its "
                "locket.json, and Locket's next command takes the data out."
            )
    if any(plan.live_replacement for plan in plans) and home.read_settings().server != "built-in":
        sentences.append(
            "The inference server keeps the old weights and lacks the new ones, until you run "
            "`locket export server` again and restart it."
        )
    return sentences


def _describe_weights(home: Home, replacement: Replacement) -> str:
    if _is_base_model_alone(home, replacement):
        return "the base model alone"
    if replacement.weights_from is None:
        return "a copy of the demo's fallback"
    version = f"version {replacement.weights_from.number}, which never saw the data,"
    return version if replacement.is_rollback else f"a copy of {version}"


def _is_base_model_alone(home: Home, replacement: Replacement) -> bool:
    if replacement.weights_from is None:
        return home.base != shipped.DEMO_BASE
    return bool(replacement.weights_from.manifest.recipe.get(UNTRAINED))


def _iter_losses(home: Home, adapter: str, replacement: Replacement) -> Iterator[str]:
    if _is_base_model_alone(home, replacement):
        yield "It knows no private value, but it does not say [MASK], and may make a value up."
    pending = replacement.pending_sources
    if masked := [source["name"] for source in pending if source["policy"] == "mask"]:
        yield (
            f"It has not learnt the scrubbed data of {format_list(masked)}. That data is kept, and "
            f"is learnt when a lock or a retrain next trains {adapter}."
        )
    if private := [source["name"] for source in pending if source["policy"] != "mask"]:
        yield (
            f"What was learnt of {format_list(private)} with DP-SGD comes back only with a "
            "retrain from the original file."
        )
