"""Deletes what audits, benchmarks and jobs keep of an adapter outside its own folders."""

import shutil

from locket_app.core.temporary_files import delete_abandoned
from locket_app.store.home import Home
from locket_app.store.private_files import job_output_folder, job_work_folder


def delete_reports(home: Home, name: str) -> None:
    """Delete what audits and benchmarks have kept of an adapter."""
    if (home.audits / name).exists():
        shutil.rmtree(home.audits / name)
    # A stopped audit's progress file may hold the adapter's answers.
    for progress_file in home.cache.glob("audit-*.progress"):
        progress_file.unlink(missing_ok=True)
    # A benchmark works on a copy of the home, which stays behind if it is killed.
    for adapter_copy in list(home.cache.glob(f"bench-*/adapters/{name}")):
        benchmark_home = adapter_copy.parents[1]
        shutil.rmtree(benchmark_home, ignore_errors=True)


def delete_unfinished_versions(home: Home, name: str) -> None:
    """Delete the versions of an adapter that a stopped job, import or view never installed.

    Another adapter's job trains the fallback too, starting from its weights. Such a job keeps its
    input and its own adapter's checkpoint, and trains the fallback again when it is resumed.
    """
    delete_abandoned(home.root)  # which is where an import is staged
    if (view_folder := home.cache / f"view-{name}").exists():
        shutil.rmtree(view_folder)
    for job_folder in home.list_job_folders():
        work_folder = job_work_folder(job_folder)
        output_folder = job_output_folder(job_folder) / name
        if output_folder.exists():
            (work_folder / "trained.json").unlink(missing_ok=True)  # it says that training is over
            shutil.rmtree(output_folder)
        # The second is that of DP-SGD, unless it is the own checkpoint of a job with such a name.
        runs = {name} | ({f"{name}-private"} - {job_folder.name})
        checkpoints = tuple(f"{run}.checkpoint" for run in runs)
        for file in list(work_folder.glob("*.checkpoint*")):
            if file.name.removeprefix(".").startswith(checkpoints):  # a dot marks a temporary file
                file.unlink()
