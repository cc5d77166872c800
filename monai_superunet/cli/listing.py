"""What `superunet list` prints."""

import inspect

import pandas as pd

from monai_superunet.bundle import locate
from monai_superunet.bundle.files import Bundle
from monai_superunet.networks import NETWORKS
from monai_superunet.utils.tables import show_table


def show_bundles() -> None:
    rows = []
    for bundle in Bundle.shipped():
        name, metadata, record = bundle.root.name, bundle.metadata, bundle.record
        weights = f"{record['trained_on']}. {metadata['weights_terms']}" if record else "no weights"
        rows.append(
            {
                "Bundle": name + " (default)" * (name == locate.DEFAULT_BUNDLE),
                "Task": metadata["task"],
                "Trained on": weights.strip(". "),
                "Test Dice": record.get("test_scores", {}).get("Dice", "").partition(" ")[0],
            }
        )
    show_table(pd.DataFrame(rows))


def show_networks() -> None:
    about = [(inspect.getdoc(network) or "").partition("\n")[0] for network in NETWORKS.values()]
    show_table(pd.DataFrame({"Network": list(NETWORKS), "In 2-D and 3-D": about}))
