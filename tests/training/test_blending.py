import pytest
import torch
from ignite.engine import Engine, Events

from monai_superunet.training import BlendWithBest
from monai_superunet.training.state import course_of
from monai_superunet.utils.weights import save_tensors


@pytest.mark.parametrize(("ideal", "kept", "best_epoch"), [(1.9, 2.0, 2), (1.0, 3.0, 1)])
def test_the_average_is_kept_only_if_it_validates_best(ideal, kept, best_epoch, tmp_path):
    network = torch.nn.Linear(1, 1, bias=False)
    validator = Engine(lambda engine, _: engine.state.metrics.update(val_dice=score()))
    validator.run = lambda _, run=validator.run: run([0])
    trainer = Engine(lambda engine, _: torch.nn.init.constant_(network.weight, next(weights)))
    weights = iter([1.0, 3.0])

    def score():
        return 1 / (1 + abs(network.weight.item() - ideal))

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        course_of(trainer).history.append({"dice": score()})
        if trainer.state.epoch == 1:
            save_tensors(tmp_path / "models/model.pt", network.state_dict())
        else:
            trainer.terminate()

    BlendWithBest(tmp_path, network, validator).attach(trainer)
    trainer.run([0], max_epochs=2)
    assert network.weight.item() == kept
    assert course_of(trainer).best_epoch == best_epoch
    assert course_of(trainer).history[-1]["dice"] == score()
