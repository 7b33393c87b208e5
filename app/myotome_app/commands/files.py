"""Commands that bring files in and take them out."""

import typer

app = typer.Typer()
