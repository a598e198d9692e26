"""Writes docs/endpoint-fields.md from the descriptions in the endpoint's CRD. With --check, it only compares."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/endpoint-fields.md"
OPENING = """# Endpoint fields

Every field of an `InferenceEndpointConfig`'s `spec`. `tools/write_field_reference.py` writes this page from
[the CRD](../deploy/crds/inferenceendpointconfigs.yaml), so `kubectl explain iec.spec` says the same. A star marks a
field that its parent requires. One machine grants everything, and otherwise differs only as the last column says.
"""
# These have Kubernetes' own shape, or that of another field, and take one row.
WHOLE = {
    "nodeAffinity",
    "probes",
    "tokenSecretRef",
    "intelligentRoutingSpec.autoScalingSpec",
    "prefillSpec.resources",
    "decodingSpec",
    "prefillAutoScaling",
    "decodingAutoScaling",
}
ONE_MACHINE = " On one machine "

Schema = dict[str, Any]


def values_of(schema: Schema) -> str:
    words = ", ".join(f"`{value}`" for value in schema.get("enum", [])) or schema["type"].replace("array", "list")
    if "minimum" in schema and "maximum" in schema:
        words += f", {schema['minimum']} to {schema['maximum']}"
    if "default" in schema:
        default = schema["default"]
        words += f"; default `{str(default).lower() if isinstance(default, bool) else default}`"
    return words


def is_group(path: str, schema: Schema) -> bool:
    return "properties" in schema and not any(f".{path}".endswith(f".{name}") for name in WHOLE)


def rows_of(parent: Schema, name: str, path: str) -> Iterator[str]:
    schema = parent["properties"][name]
    if "description" in schema:
        effect, _, difference = schema["description"].partition(ONE_MACHINE)
        star = "\\*" if name in parent.get("required", []) else ""
        # Markdown would take a dollar for mathematics, and a URL for a link.
        effect, difference = (re.sub(r"\S*(\$\(|://)\S*[^\s.,]", r"`\g<0>`", text) for text in (effect, difference))
        difference = difference[:1].upper() + difference[1:]
        yield f"| `{path.partition('.')[2] or path}`{star} | {values_of(schema)} | {effect} | {difference} |"
    elif not is_group(path, schema):
        sys.exit(f"spec.{path} has no description")
    if is_group(path, schema):
        for child in schema["properties"]:
            yield from rows_of(schema, child, f"{path}.{child}")


def page() -> str:
    crd = yaml.safe_load((ROOT / "deploy/crds/inferenceendpointconfigs.yaml").read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    sections: dict[str, list[str]] = {"spec": []}
    for name, schema in spec["properties"].items():
        sections.setdefault(name if is_group(name, schema) else "spec", []).extend(rows_of(spec, name, name))
    heading = ["| Field | Values | Effect | On one machine |", "| --- | --- | --- | --- |"]
    return OPENING + "".join("\n".join(["", f"## {name}", "", *heading, *rows, ""]) for name, rows in sections.items())


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit(f"{PAGE.name} is out of date; run scripts/lint --fix")
