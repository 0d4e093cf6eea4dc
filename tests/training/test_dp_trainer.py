import pytest
import torch

from locket_app.core.errors import CancelledError
from locket_app.core.progress import no_progress
from locket_app.data.sft.sft_dataset import Turn
from locket_app.training.accountant import PoissonSchedule, dp_learning_rate
from locket_app.training.checkpoint import Checkpoint
from locket_app.training.config import TrainingConfig
from locket_app.training.dp_trainer import DPTrainer, seed_unpredictably
from locket_app.training.trainable_adapter import TrainableAdapter


def person(answer, conversation_count=1):
    """Return a privacy unit whose conversations all have this answer."""
    return lambda step: [(Turn(f"Q{number}?", answer),) for number in range(conversation_count)]


def create_trainer(base, folder, units, schedule, noise_multiplier):
    adapter = TrainableAdapter(base, TrainingConfig(hold_steps=1, rank=4))
    checkpoint = Checkpoint(folder / "state", identity="")
    learning_rate = dp_learning_rate(schedule)
    return adapter, DPTrainer(adapter, units, schedule, noise_multiplier, learning_rate, checkpoint)


def record_training(base, folder, units, schedule, noise_multiplier):
    """Train, and return each step's noisy sum of clipped gradients, and each step's metrics."""
    adapter, trainer = create_trainer(base, folder, units, schedule, noise_multiplier)
    gradient_sums = []
    step_metrics = []

    def record_gradient(optimizer):
        mean_gradient = torch.cat([parameter.grad.flatten() for parameter in adapter.parameters])
        gradient_sums.append(mean_gradient * schedule.expected_batch)

    trainer.optimizer.attach_step_hook(record_gradient)
    trainer.train("test", lambda stage, fraction, metrics: step_metrics.append(metrics))
    return gradient_sums, step_metrics


def test_a_person_with_many_conversations_is_clipped_as_one_unit(float32_base, tmp_path):
    def full_batch_gradient(units):
        schedule = PoissonSchedule(units=len(units), expected_batch=len(units), steps=1)
        folder = tmp_path / str(len(units))
        (gradient,), _ = record_training(float32_base, folder, units, schedule, noise_multiplier=0)
        return gradient

    others = [person("one"), person("two")]
    everyone = [*others, person("a secret 4711", conversation_count=200)]
    difference = full_batch_gradient(everyone) - full_batch_gradient(others)
    assert 0.5 < difference.norm() <= 1 + 1e-4


def test_an_empty_batch_gets_noise_and_no_two_steps_or_runs_share_noise(float32_base, tmp_path):
    units = [person("one")] * 50
    schedule = PoissonSchedule(units=50, expected_batch=1, steps=40)

    def train_in(name):
        return record_training(float32_base, tmp_path / name, units, schedule, noise_multiplier=3)

    first_run, step_metrics = train_in("first")
    second_run, _ = train_in("second")
    empty_batch_gradients = [
        gradient
        for gradient, metrics in zip(first_run, step_metrics, strict=True)
        if metrics.loss is None
    ]
    assert 0 < len(empty_batch_gradients) < 40  # by chance, this fails once in 70 million runs
    assert empty_batch_gradients[0].std() == pytest.approx(3, rel=0.1)
    correlations = torch.corrcoef(torch.stack([first_run[0], second_run[0], first_run[1]]))
    assert correlations.triu(1).abs().max() < 0.2
    assert train_in("first") == ([], [])  # a finished run takes no more steps


@pytest.mark.parametrize("steps", [10, 90])
def test_a_short_run_moves_the_weights_as_far_as_a_long_one(float32_base, tmp_path, steps):
    units = [person("one")] * 50
    schedule = PoissonSchedule(units=50, expected_batch=1, steps=steps)
    adapter, trainer = create_trainer(float32_base, tmp_path, units, schedule, noise_multiplier=1)
    assert trainer.train("test", no_progress)["learning_rate"] == dp_learning_rate(schedule)
    # lora_B starts at zero, so its values are how far it has moved.
    weights = adapter.copy_weights()
    movements = [weight.flatten() for name, weight in weights.items() if "lora_B" in name]
    assert 0.025 < torch.cat(movements).std() < 0.05


def test_the_noise_does_not_depend_on_one_short_seed(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 1)
    samples = []
    for generator in (torch.Generator(), torch.Generator()):
        seed_unpredictably(generator)
        samples.append(torch.randn(5000, generator=generator))
    assert torch.corrcoef(torch.stack(samples))[0, 1].abs() < 0.1
    assert samples[0].std() == pytest.approx(1, rel=0.1)


def test_a_large_batch_can_be_stopped_before_its_step_is_taken(float32_base, tmp_path, monkeypatch):
    monkeypatch.setattr("locket_app.training.dp_trainer._UNITS_PER_REPORT", 2)
    schedule = PoissonSchedule(units=4, expected_batch=4, steps=1)
    adapter, trainer = create_trainer(float32_base, tmp_path, [person("Yes")] * 4, schedule, 1)
    before = adapter.copy_weights()

    def stop(stage, fraction):
        raise CancelledError(f"{stage}: {fraction}")

    with pytest.raises(CancelledError, match=r"Training test: 0\.5"):
        trainer.train("test", stop)
    torch.testing.assert_close(adapter.copy_weights(), before, rtol=0, atol=0)
