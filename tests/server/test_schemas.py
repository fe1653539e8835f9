"""Each rule here is one that some client enforces, by dropping the tool or failing the whole chat."""

import json
import re

from jsonschema import Draft7Validator, Draft202012Validator

KEYWORDS = {
    *("type", "description", "default", "enum", "items", "properties", "required", "additionalProperties"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
}


def assert_flat(schema):
    assert schema.keys() <= KEYWORDS, schema
    assert schema["type"] in ("object", "array", "string", "integer", "number", "boolean"), schema
    assert all(isinstance(choice, str) for choice in schema.get("enum", [])), schema
    assert schema.get("default", "") is not None, schema
    if schema["type"] == "array":
        assert_flat(schema["items"])
    if schema["type"] == "object":
        assert set(schema.get("required", [])) <= schema["properties"].keys()
        for name, inner in schema["properties"].items():
            assert re.fullmatch(r"[A-Za-z]\w{0,63}", name)
            assert_flat(inner)


def test_the_tool_list_suits_every_client_and_marks_what_writes(serve):
    tools = serve().request("tools/list")["result"]["tools"]
    assert 9 <= len(tools) <= 40
    for tool in tools:
        assert re.fullmatch(r"[a-z_]+", tool["name"])
        assert len("chatvault" + tool["name"]) <= 60
        assert 20 < len(tool["description"]) < 1024
        assert "outputSchema" not in tool
        schema = tool["inputSchema"]
        assert schema["type"] == "object"
        assert len(json.dumps(schema)) < 4000
        Draft7Validator.check_schema(schema)
        Draft202012Validator.check_schema(schema)
        assert_flat(schema)

    hints = {tool["name"]: tool["annotations"] for tool in tools}
    assert {hint["openWorldHint"] for hint in hints.values()} == {False}
    writers = {name: hint["destructiveHint"] for name, hint in hints.items() if not hint["readOnlyHint"]}
    assert writers == {"save_conversation": True, "save_memory": False, "record_chat_history": False}
