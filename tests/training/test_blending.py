import pytest
import torch
from ignite.engine import Engine, Events

from monai_superunet.training.blending import BlendWithBest
from monai_superunet.training.state import TrainingState
from monai_superunet.utils.weights import copied_weights


@pytest.mark.parametrize(("ideal", "kept", "best_epoch"), [(1.9, 2.0, 2), (1.0, 3.0, 1)])
def test_the_average_is_kept_only_if_it_validates_best(ideal, kept, best_epoch):
    state = TrainingState()
    network = torch.nn.Linear(1, 1, bias=False)
    validator = Engine(lambda engine, _: engine.state.metrics.update(val_dice=score()))
    validator.run = lambda _, run=validator.run: run([0])
    trainer = Engine(lambda engine, _: torch.nn.init.constant_(network.weight, next(weights)))
    weights = iter([1.0, 3.0])

    def score():
        return 1 / (1 + abs(network.weight.item() - ideal))

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        state.history.append({"dice": score()})
        if trainer.state.epoch == 1:
            state.best_weights = copied_weights(network)
        else:
            trainer.terminate()

    BlendWithBest(network, validator, state).attach(trainer)
    trainer.run([0], max_epochs=2)
    assert network.weight.item() == kept
    assert state.best_epoch == best_epoch
    assert state.history[-1]["dice"] == score()
