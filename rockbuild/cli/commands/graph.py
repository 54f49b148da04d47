import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import components_argument, subcommand
from rockbuild.ui.graphs import FORMATS


@subcommand("graph")
@components_argument
@click.option(
    "--format", "form", type=click.Choice(list(FORMATS), case_sensitive=False), default="tree", help="How to draw it."
)
def command(invocation: Invocation, components: tuple[str, ...], form: str) -> None:
    """Draw the dependency graph."""
    from rockbuild.planner.plan import load_project, profile_members

    project = load_project(invocation.settings)
    graph = project.graph
    shown = graph.to_build([project.release.component(name).name for name in components] or profile_members(project))
    edges = {
        name: {to: graph.is_runtime(name, to) for to in graph.needs(name)} for name in graph.order if name in shown
    }
    described = {
        name: {"depends": [to for to in needs if needs[to]], "build_depends": [to for to in needs if not needs[to]]}
        for name, needs in edges.items()
    }
    invocation.answer({"components": described}, FORMATS[form](edges))
