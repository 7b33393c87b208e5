"""Commands that make and move models."""

import json
from contextlib import suppress
from typing import Annotated, Any

import typer

from myotome.errors import MyotomeError
from myotome_app.commands.terminal import ProjectArgument, run

app = typer.Typer()

Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]


@app.command()
def train(
    project: ProjectArgument,
    recipe: Annotated[str, typer.Option(help="auto, muscle-paper or acl-paper.")] = "auto",
    minutes: Annotated[
        float | None,
        typer.Option(help="Time for the whole command. Default: 10 for auto, the full schedule for a paper."),
    ] = None,
    seed: Seed = 0,
    steps: Annotated[
        int | None, typer.Option(help="Train this many steps, which can be repeated exactly.")
    ] = None,
    folds: Annotated[int, typer.Option(help="Cross-validate by subject; the folds form one model.")] = 1,
    repeats: Annotated[int, typer.Option(help="Train this many models, with different seeds.")] = 1,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Make the repeats one model.")] = False,
    base: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")] = None,
    name: Annotated[str, typer.Option(help="The new model's name.")] = "",
    device: Device = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="An expert setting, such as batch=4. May be repeated."
        ),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the last unfinished training.")] = False,
) -> None:
    """Train a model on the project's training cases."""
    from myotome.learning.plan import Expert
    from myotome.workflow import train as steps_

    if resume:
        if (
            (recipe, seed, folds, repeats) != ("auto", 0, 1, 1)
            or steps
            or ensemble
            or base
            or name
            or settings
        ):
            raise MyotomeError("A resumed training keeps its settings: only --minutes goes with --resume.")
        run(steps_.resume, project, minutes=minutes)
        return
    expert = Expert.checked(dict(map(_setting, settings or [])))
    options = {"minutes": minutes, "seed": seed, "steps": steps, "folds": folds, "repeats": repeats}
    run(
        steps_.train,
        project,
        recipe=recipe,
        **options,
        ensemble=ensemble,
        base=base,
        name=name,
        device=device,
        expert=expert,
    )


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    with suppress(ValueError):
        return name, json.loads(value)
    return name, value
