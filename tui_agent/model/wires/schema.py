"""Tool schemas in the part of JSON Schema that every provider takes.

One refused schema fails every request, so what cannot be said in that part is loosened. The tool
still checks its own arguments.
"""

from typing import Any
from urllib.parse import unquote

from tui_agent.model.types import Json

_DROPPED = {"$schema", "$id", "$comment", "$anchor", "$defs", "definitions", "discriminator"}
_HOLD_ONE = {
    "items",
    "additionalProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
}
_HOLD_A_LIST = {"anyOf", "oneOf", "allOf", "prefixItems", "items"}
_HOLD_A_TABLE = {"properties", "patternProperties", "dependentSchemas"}
_NOTES = {"description", "title", "default", "examples", "deprecated"}
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
# References that refer to each other many times over can inline to any size.
_MOST_INLINED = 200
_DEEPEST = 40


def normalised(schema: Json) -> Json:
    """An object with `properties`, and no `$ref`, untyped enum or `type` beside `anyOf` in it."""
    root = _Inliner(schema).schema(schema, ("#",), 0, is_part=True)
    branches = [each for each in root.pop("anyOf", ()) if each.get("type", "object") == "object"]
    if branches:  # refused at the top, so the object takes the properties of them all
        offered: dict[str, list[Json]] = {}
        for branch in branches:
            for name, each in branch.get("properties", {}).items():
                if each not in offered.setdefault(name, []):
                    offered[name].append(each)
        merged = {
            name: all_[0] if len(all_) == 1 else {"anyOf": all_} for name, all_ in offered.items()
        }
        root["properties"] = merged | root.get("properties", {})
        needed = (n for n in merged if all(n in each.get("required", ()) for each in branches))
        root["required"] = list(dict.fromkeys([*root.get("required", ()), *needed]))
    kept = {key: value for key, value in root.items() if key not in ("enum", "const", "not")}
    return _with_known_required(
        {**kept, "type": "object", "properties": root.get("properties", {})}
    )


class _Inliner:
    def __init__(self, document: Json) -> None:
        self._document = document
        self._inlined = 0

    def schema(self, node: Any, inside: tuple[str, ...], depth: int, is_part: bool = False) -> Json:
        """`inside` holds the references that led here. A part is made explicit by its caller."""
        if not isinstance(node, dict) or depth > _DEEPEST:
            return {}
        if isinstance(reference := node.get("$ref"), str):
            target = self._target(reference)
            self._inlined += 1
            if reference in inside or self._inlined > _MOST_INLINED:
                note = "Shaped like the one that holds it." if reference in inside else ""
                target = {"type": target.get("type", ""), "description": note}
            beside = {key: value for key, value in node.items() if key != "$ref"}
            target = {key: value for key, value in target.items() if key != "title" and value != ""}
            return self.schema(target | beside, (*inside, reference), depth + 1, is_part)
        made = {
            key: self._keyword(key, value, inside, depth + 1)
            for key, value in node.items()
            if key not in _DROPPED
        }
        for part in made.pop("allOf", ()):
            made = _both(made, part)
        if alternatives := made.pop("oneOf", None):
            made.setdefault("anyOf", alternatives)
        return made if is_part else _explicit(made)

    def _keyword(self, key: str, value: Any, inside: tuple[str, ...], depth: int) -> Any:
        if key in _HOLD_A_LIST and isinstance(value, list):
            return [self.schema(each, inside, depth, is_part=key.endswith("Of")) for each in value]
        if key in _HOLD_A_TABLE:
            table = value if isinstance(value, dict) else {}
            return {name: self.schema(each, inside, depth) for name, each in table.items()}
        if key in _HOLD_ONE and not (key == "additionalProperties" and isinstance(value, bool)):
            return self.schema(value, inside, depth)
        if key in _HOLD_A_LIST or key in ("required", "enum"):
            return value if isinstance(value, list) else []
        return value

    def _target(self, reference: str) -> Json:
        """What a pointer into the document names. Anything else is never fetched."""
        node: Any = self._document if reference.partition("/")[0] == "#" else None
        for step in unquote(reference).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): each for index, each in enumerate(node)}
            name = step.replace("~1", "/").replace("~0", "~")
            node = node.get(name) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}


def _both(one: Json, other: Json) -> Json:
    joined = other | one
    if "properties" in one and "properties" in other:
        names = one["properties"] | other["properties"]
        joined["properties"] = {n: names[n] | one["properties"].get(n, {}) for n in names}
    if "required" in one and "required" in other:
        joined["required"] = [*one["required"], *other["required"]]
    return joined


def _explicit(node: Json) -> Json:
    """Say outright what JSON Schema lets a reader infer."""
    notes = {key: value for key, value in node.items() if key in _NOTES}
    rules = {key: value for key, value in node.items() if key not in _NOTES and key != "anyOf"}
    if branches := node.get("anyOf"):
        return notes | {"anyOf": [_explicit(_both(each, rules)) for each in branches]}
    node = {key: value for key, value in node.items() if key != "anyOf"}
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "type" not in node:
        values = node.get("enum", ())
        kinds = list(dict.fromkeys(_TYPES.get(type(value), "string") for value in values))
        if len(kinds) > 1:
            groups = ([v for v in values if _TYPES.get(type(v), "string") == k] for k in kinds)
            return notes | {"anyOf": [_explicit({"enum": group}) for group in groups]}
        kinds += ["object"] * ("properties" in node) + ["array"] * ("items" in node)
        node = {"type": kinds[0], **node} if kinds else node
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type", "")]
    if "array" in kinds:
        if isinstance(node.get("items"), list):  # a tuple, in the older spelling
            node["prefixItems"] = node.pop("items")
        members = node.pop("prefixItems", [])
        if not node.get("items"):
            distinct = [each for at, each in enumerate(members) if each not in members[:at]]
            node["items"] = {"anyOf": distinct} if distinct[1:] else next(iter(distinct), {})
    if "object" in kinds and "properties" not in node:
        # Left unsaid, llama.cpp's grammar would then allow no key at all.
        node = {
            **node,
            "properties": {},
            "additionalProperties": node.get("additionalProperties", True),
        }
    return _with_known_required(node)


def _with_known_required(node: Json) -> Json:
    if "required" in node:
        names = (name for name in node["required"] if isinstance(name, str))
        node["required"] = [n for n in dict.fromkeys(names) if n in node.get("properties", {})]
    return node
