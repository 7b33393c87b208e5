"""Commands that start, open and segment a study."""

from typing import Annotated

import typer

from myotome_app.commands.terminal import ProjectArgument

app = typer.Typer()


@app.command()
def new(
    project: ProjectArgument,
    preset: Annotated[str, typer.Option(help="thigh, knee or custom.")] = "custom",
) -> None:
    """Create an empty project."""
    from myotome.project import Project

    typer.echo(f"Created {Project.create(project, preset).root}")
