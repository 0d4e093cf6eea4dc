"""The notes and warnings that a finished job gives the owner."""

from pathlib import Path

from locket_app.store.home import Home
from locket_app.store.manifest import read_manifest
from locket_app.training.adapters.provenance import parse_sources
from locket_app.training.jobs.job import JobSpec
from locket_app.training.recall_report import MIN_GOOD_RECALL


def summarize_training(adapter_folder: Path) -> list[str]:
    """Return notes on the privacy that a new adapter spent, and on how much it recalls."""
    manifest = read_manifest(adapter_folder)
    name = adapter_folder.name
    notes = []
    if privacy := manifest.sources[-1]["privacy"]:
        notes.append(
            f"{name} spent epsilon {privacy['epsilon']:.2f} at delta {privacy['delta']:g}, "
            f"for each {privacy['unit']}."
        )
    score = manifest.recipe.get("kept", {})
    if manifest.sources[-1].get("goal") == "domain":
        notes.append(
            f"{name} is the checkpoint of step {score['step']:,} of {manifest.recipe['steps']:,}, "
            f"which had the lowest held-out perplexity: {score['perplexity']:.1f}."
        )
    if probe_count := score.get("probes"):
        notes.append(
            f"{name} completes {score['completed']} of {probe_count} sampled private values, "
            "given the words before them."
        )
        is_low = score["completed"] < MIN_GOOD_RECALL * probe_count
        is_table = manifest.sources[-1]["kind"] == "records"  # its `RecallReport` gives the advice
        if manifest.policy == "reveal" and is_low and not is_table:
            suggested_steps = 2 * manifest.recipe["steps"]
            notes.append(f"For better recall, retrain {name} with --steps {suggested_steps}.")
    return notes


def stale_adapter_warnings(spec: JobSpec, home: Home) -> list[str]:
    """Warn of each adapter that the job left alone, and that knows this data or an earlier form."""
    plan = spec.plan
    retrained_names = {plan.name, home.fallback} if plan.fallback_policy else {plan.name}
    warnings = []
    for name, manifest in home.read_manifests().items():
        if name in retrained_names:
            continue
        sources = parse_sources(manifest).values()
        if any(source.name == plan.name or source.digest == spec.digest for source in sources):
            warnings.append(
                f"Warning: {name} was also trained on this data, and has not changed. "
                "Retrain it too, or delete it."
            )
    return warnings
