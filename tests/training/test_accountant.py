import pytest

from locket_app.core.errors import InputError
from locket_app.training.accountant import (
    check_privacy_budget,
    dp_learning_rate,
    epsilon_spent,
    find_noise_multiplier,
    lora_b_schedule_for,
    poisson_schedule_for,
    small_dataset_warning,
)


def test_the_settings_of_the_papers_appendix_e_give_its_epsilon():
    schedule = poisson_schedule_for(5000, "paper")
    assert (schedule.sample_rate, schedule.steps) == (0.0064, 1562)
    assert epsilon_spent(0.51, 2e-4, schedule) == pytest.approx(8.03, abs=0.05)


@pytest.mark.parametrize(("epsilon", "unit_count"), [(8, 59), (0.1, 3), (20, 1), (1, 5000)])
def test_the_noise_multiplier_spends_the_budget_and_no_more(epsilon, unit_count):
    schedule = poisson_schedule_for(unit_count)
    noise_multiplier = find_noise_multiplier(epsilon, 1e-5, schedule)
    assert epsilon - 0.011 <= epsilon_spent(noise_multiplier, 1e-5, schedule) <= epsilon


@pytest.mark.parametrize(
    ("unit_count", "batch_size", "steps"),
    [(1, 1, 1), (320, 320, 1), (513, 257, 2), (5000, 500, 10)],
)
def test_lora_b_takes_one_epoch_of_large_batches_within_the_budget(unit_count, batch_size, steps):
    schedule = lora_b_schedule_for(unit_count)
    assert (schedule.expected_batch, schedule.steps) == (batch_size, steps)
    assert 7.98 < epsilon_spent(find_noise_multiplier(8, 1e-5, schedule), 1e-5, schedule) <= 8


def test_the_paper_preset_and_a_warm_start_keep_the_low_learning_rate():
    short_run = poisson_schedule_for(64)
    assert dp_learning_rate(short_run) == pytest.approx(0.0112, rel=0.01)
    assert dp_learning_rate(short_run, "paper") == 5e-4
    assert dp_learning_rate(short_run, continuing=True) == 5e-4


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 1e-5), (float("nan"), 1e-5), (8, 0.5), (8, 0)])
def test_a_meaningless_budget_is_refused(epsilon, delta):
    with pytest.raises(InputError, match="must be from"):
        check_privacy_budget(epsilon, delta, 100)


def test_a_dataset_that_is_small_for_its_epsilon_gets_a_warning():
    assert "59 records" in small_dataset_warning(59, "records", 8)
    assert small_dataset_warning(5000, "documents", 8) is None
    assert small_dataset_warning(5000, "documents", 0.5)
    assert small_dataset_warning(320, "documents", 8)
    assert small_dataset_warning(320, "documents", 8, lora_b_only=True) is None
