"""Tool schemas, ours and MCP servers', as strict providers want them."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.model.talk import HELLO, answer
from tests.support.model_server import Reply
from tui_agent.model.types import Request, ToolSpec
from tui_agent.model.wires.schema import normalised

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def holding(**properties):
    return {"type": "object", "properties": properties}


def assert_portable(schema, is_root=True):
    assert not schema.keys() & {"$ref", "$defs", "oneOf", "allOf"}
    assert not ("anyOf" in schema and "type" in schema)
    assert "type" in schema or not schema.get("enum")
    assert "properties" in schema or schema.get("type") != "object"
    assert isinstance(schema.get("items"), dict) or schema.get("type") != "array"
    assert set(schema.get("required", ())) <= schema.get("properties", {}).keys()
    assert schema.get("type") == "object" or not is_root
    items = [schema["items"]] if schema.get("type") == "array" else []
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items]:
        assert_portable(inner, is_root=False)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"enum": ["a", "b"]}, {**TEXT, "enum": ["a", "b"]}),
        ({"const": 3}, {**NUMBER, "enum": [3]}),
        ({"enum": ["a", 1]}, {"anyOf": [{**TEXT, "enum": ["a"]}, {**NUMBER, "enum": [1]}]}),
        ({"$ref": "#/$defs/a~1b", "description": "Mine"}, {**TEXT, "description": "Mine"}),
        ({"allOf": [{"$ref": "#/$defs/a~1b"}], "maxLength": 3}, {**TEXT, "maxLength": 3}),
        ({"$ref": "#/$defs/missing"}, {}),
        ({"$ref": "https://example.test/schema"}, {}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"items": [TEXT, NUMBER]}, {"type": "array", "items": {"anyOf": [TEXT, NUMBER]}}),
        ({"type": "object"}, {**holding(), "additionalProperties": True}),
        (
            {**TEXT, "description": "A", "oneOf": [{"maxLength": 1}, {"const": "all"}]},
            {"description": "A", "anyOf": [{**TEXT, "maxLength": 1}, {**TEXT, "enum": ["all"]}]},
        ),
        ({**holding(enum=TEXT, **{"$ref": TEXT}), "default": {"$ref": "x"}},) * 2,
    ],
)
def test_each_form_that_a_provider_refuses(given, sent):
    schema = {**holding(x=given), "$defs": {"a/b": {**TEXT, "title": "Noise"}}}

    assert normalised(schema) == holding(x=sent)


def test_a_recursive_schema_keeps_one_level_and_accepts_the_rest():
    node = holding(name=TEXT, children={"type": "array", "items": {"$ref": "#/$defs/Node"}})

    sent = normalised({"$ref": "#/$defs/Node", "$defs": {"Node": node}})

    child = sent["properties"]["children"]["items"]
    assert sent["properties"]["name"] == TEXT
    assert (child["type"], child["additionalProperties"]) == ("object", True)


def test_alternatives_at_the_top_become_one_object():
    by_name = {**holding(kind={"const": "name"}, name=TEXT), "required": ["kind", "name"]}
    by_id = {**holding(kind={"const": "id"}, id=NUMBER), "required": ["kind", "id"]}

    sent = normalised({"type": "object", "oneOf": [by_name, by_id]})

    assert (list(sent["properties"]), sent["required"]) == (["kind", "name", "id"], ["kind"])
    assert [each["enum"] for each in sent["properties"]["kind"]["anyOf"]] == [["name"], ["id"]]


def test_references_that_double_at_each_step_stay_small():
    steps = {str(n): holding(**{x: {"$ref": f"#/$defs/{n + 1}"} for x in "ab"}) for n in range(60)}

    assert len(json.dumps(normalised({"$ref": "#/$defs/0", "$defs": steps}))) < 30_000


leaves = st.sampled_from(
    [
        TEXT,
        {},
        True,
        {"enum": [1, "a", None]},
        {"$ref": "#"},
        {"$ref": "#/$defs/a"},
        {"type": "array"},
    ]
)
schemas = st.recursive(
    leaves,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": st.sampled_from(["object", "array"]),
            "properties": st.dictionaries(st.sampled_from("ab"), inner),
            "required": st.sampled_from([["a"], True]),
            "items": inner | st.lists(inner, max_size=2),
            **dict.fromkeys(["anyOf", "oneOf", "allOf"], st.lists(inner, max_size=2)),
        },
    ),
    max_leaves=8,
)


@given(schemas.filter(lambda each: each is not True), schemas)
def test_any_schema_comes_out_portable_and_is_left_unchanged(schema, defined):
    schema = {**schema, "$defs": {"a": defined}}
    before = copy.deepcopy(schema)

    assert_portable(normalised(schema))
    assert schema == before


def test_every_protocol_sends_schemas_this_way(server, remote, protocol):
    server.script(Reply("ok"))

    answer(remote(protocol=protocol), Request("", [HELLO], [ToolSpec("bare", "From MCP.", {})]))

    assert json.dumps(holding()) in json.dumps(server.requests[0]["tools"])


def test_the_built_in_tools_are_sent_portable(server, make_agent):
    server.script(Reply("ok"))

    make_agent().run("hello")

    tools = server.requests[0]["tools"]
    assert len(tools) > 5
    for tool in tools:
        assert_portable(tool["function"]["parameters"])
