import json

import click

from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand


@subcommand("schema")
@click.argument("kind", default="manifest", type=click.Choice(["manifest", "component"]))
def command(invocation: Invocation, kind: str) -> None:
    """Print the JSON Schema of manifests or of component recipes, for editors."""
    from rockbuild.model.editor_schema import editor_schemas

    schema = editor_schemas()[kind]
    invocation.answer({"schema": schema}, [json.dumps(schema, indent=1)])
