"""This module makes the JSON Schemas of manifests and recipes from their models, for editors."""

from typing import Any

from rockbuild.model.fields import Table
from rockbuild.model.manifest import Manifest
from rockbuild.model.schema import Recipe

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def editor_schemas() -> dict[str, dict[str, Any]]:
    """Return the schemas of the two kinds of file, "manifest" and "component"."""
    # Before 2.14, pydantic cannot write a default whose model it has not built yet.
    for table in Table.__subclasses__():
        table.model_rebuild()
    schemas = {"manifest": Manifest.model_json_schema(), "component": Recipe.model_json_schema()}
    return {kind: _DIALECT | _as_typed(schema) for kind, schema in schemas.items()}


def _as_typed(node: Any) -> Any:
    """Adapt a schema to what people may type.

    One table may stand where a list of tables belongs. Defaults of null are dropped, since TOML has no null.
    """
    if isinstance(node, list):
        return [_as_typed(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("type") == "array" and "$ref" in node.get("items", {}):
        return {"description": node.get("description", ""), "anyOf": [node["items"], node]}
    return {key: _as_typed(value) for key, value in node.items() if (key, value) != ("default", None)}
