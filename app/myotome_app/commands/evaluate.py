"""Commands that turn segmentations into tables."""

import typer

app = typer.Typer()
