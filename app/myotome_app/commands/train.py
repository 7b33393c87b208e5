"""Commands that make and move models."""

import typer

app = typer.Typer()
