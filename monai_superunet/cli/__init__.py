"""The `superunet` command."""
