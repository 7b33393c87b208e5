"""Commands for shape models and post-processing."""

import typer

app = typer.Typer()
