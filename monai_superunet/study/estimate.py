"""How long one run of a study will take."""

import time

import torch

from monai_superunet.bundle.files import Bundle
from monai_superunet.networks.outputs import all_outputs
from monai_superunet.training.budget import Budget, epoch_length
from monai_superunet.training.layout import fastest_layout
from monai_superunet.utils.processes import pick_device
from monai_superunet.workflows.train import TrainOptions, training_config


def estimate_seconds(source: Bundle, options: TrainOptions, cases: int) -> float:
    """From timing a few of its steps."""
    value = source.parser(training_config(source, options)).get_parsed_content
    try:
        budget = Budget.settle(value("epochs"), value("minutes"), value("recipe_epochs"))
        if budget.minutes:
            return 60 * budget.minutes
        device, network, inferer = (
            pick_device(value("device")),
            value("network_def"),
            value("train::inferer"),
        )
        network.to(device, memory_format=fastest_layout(network, device))
        shape = (value("batch_size"), value("in_channels"), *value("patch_size"))
        batch = torch.randn(shape, device=device)
        for _ in range(3):
            began = time.perf_counter()
            outputs = all_outputs(inferer(batch, network), batch.dim())
            loss = torch.stack([output.mean() for output in outputs]).sum()
            loss.backward()
            loss.item()
        steps = budget.epochs * epoch_length(value("steps_per_epoch"), cases, len(batch))
        # The rest of a step, validation and the final scores add about a third.
        return (time.perf_counter() - began) * steps * 4 / 3
    except (RuntimeError, ValueError):
        return 0  # its runs will fail too, and be reported then
