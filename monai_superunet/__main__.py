"""`python -m monai_superunet` is the `superunet` command, in the form that `torchrun -m` takes."""

from monai_superunet.cli.app import main

main()
