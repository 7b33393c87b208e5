"""Commands about this installation."""

import typer

app = typer.Typer()
