"""A long action of the Gate tab, and what the page shows of it while it runs and afterwards."""

import secrets
from dataclasses import dataclass, field

from locket_app.core.redaction import redact_keys
from locket_app.web.background_task import BackgroundTask
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.gate import training_views
from locket_app.web.ui.markup import notice

_PAGE_CLOSED = "It was cancelled, because its page was closed or reloaded. Start it again."
_CANCELLED_TOO_LATE = "Cancel came too late. The work had finished, and has not been undone."


@dataclass
class GateTask:
    """Background work that returns the parts which announce its success.

    It belongs to a browser and not to one page, so a reloaded page can show how it ended.
    """

    background: BackgroundTask[Parts]
    notice_part: str
    failure: str  # a sentence on what has not happened, if the work fails or is cancelled
    progress_part: str = "training"
    outlives_page: bool = False  # otherwise it is cancelled when its page is closed
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    was_abandoned: bool = False
    was_seen: bool = False  # a page has confirmed that it showed the outcome

    def abandon(self) -> None:
        """Note that the page that started the task has gone."""
        background = self.background
        if background.is_running and not background.is_cancelled and not self.outlives_page:
            self.was_abandoned = True
            background.cancel()

    def render_progress(self, *, polls: bool) -> Parts:
        """With `polls`, the page keeps asking for the progress until the task has ended."""
        progress = training_views.Progress(
            task_id=self.id,
            stage="Cancelling" if self.background.is_cancelled else self.background.stage,
            fraction=self.background.fraction,
            polls=polls,
        )
        return self._render_progress_part(progress)

    def render_outcome(self) -> Parts:
        """Render how the task has ended."""
        parts = self._render_progress_part(None)
        if self.background.result is None:
            cause = _PAGE_CLOSED if self.was_abandoned else self.background.error
            return parts | {self.notice_part: notice(redact_keys(f"{self.failure}\n{cause}"))}
        parts |= self.background.result
        if self.background.is_cancelled and not self.was_abandoned:
            parts[self.notice_part] = notice(_CANCELLED_TOO_LATE) + parts.get(self.notice_part, "")
        return parts

    def _render_progress_part(self, progress: training_views.Progress | None) -> Parts:
        if self.progress_part == "training":
            metrics = list(self.background.gate_metrics)  # a copy, because the task appends to it
            return {"training": training_views.render_training(metrics, progress)}
        return {self.progress_part: training_views.render_progress(progress)}
