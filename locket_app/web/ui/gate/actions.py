"""The table of what each control of the Gate tab does."""

from locket_app.web.ui.action_tab import Action
from locket_app.web.ui.gate import filter_actions, key_actions, training_actions
from locket_app.web.ui.gate.context import GateContext

# By the `data-action` of the buttons in `templates/gate`. `assets/parts.js` sends "upload", "poll"
# and "seen".
ACTIONS: dict[str, Action[GateContext]] = {
    "upload": Action(key_actions.upload_key_set, "key_set_notice"),
    "generate": Action(key_actions.generate_key_set, "key_set_notice"),
    "discard": Action(key_actions.discard_key_set, "key_set_notice"),
    "train": Action(key_actions.train_on_key_set, "key_set_notice"),
    "issue": Action(key_actions.issue_key, "keys_notice"),
    "rotate": Action(key_actions.rotate_key, "keys_notice", ask=key_actions.ask_to_rotate),
    "expire": Action(key_actions.expire_key, "keys_notice", ask=key_actions.ask_to_expire),
    "revoke": Action(key_actions.revoke_key, "keys_notice", ask=key_actions.ask_to_revoke),
    "retrain": Action(training_actions.retrain_gate, "training_notice"),
    "restore": Action(training_actions.restore_gate, "versions_notice"),
    "start_over": Action(
        training_actions.start_over, "versions_notice", ask=training_actions.ask_to_start_over
    ),
    "sweep": Action(training_actions.sweep_vocabulary, "test_notice"),
    "stress": Action(training_actions.run_stress_test, "test_notice"),
    "poll": Action(training_actions.poll_task, "training_notice", clears_notice=False),
    "cancel": Action(training_actions.cancel_task, "training_notice"),
    "seen": Action(training_actions.forget_seen_outcome, "training_notice", clears_notice=False),
    "find_keys": Action(filter_actions.find_keys, "keys_notice"),
    "filter_log": Action(filter_actions.filter_log, "log_notice"),
    "export_log": Action(filter_actions.export_log, "log_notice"),
}
