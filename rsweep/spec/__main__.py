"""`python -m rsweep.spec` prints the JSON Schema."""

import json
from typing import Any

from rsweep.spec import json_schema


def _text(schema: dict[str, Any], indent: str = "") -> str:
    """One line for each key of the spec, so that a change is easy to review."""
    lines = []
    for name, value in schema.items():
        opens = isinstance(value, dict) and (name in ("properties", "$defs") or "properties" in value)
        lines.append(f'{indent}  "{name}": {_text(value, indent + "  ") if opens else json.dumps(value)}')
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    print(_text(json_schema()))
