from copy import deepcopy
from enum import Enum
from typing import Any, Generic, Literal, TypeVar

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel, create_model

from agent_core.models.schema import response_format, strict_schema

T = TypeVar("T")


class Size(Enum):
    SMALL = "small"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Order(BaseModel):
    size: Size = Field(description="How big")
    default: str | None = None
    pet: Cat | Dog = Field(discriminator="kind")
    links: set[HttpUrl]


class Node(BaseModel):
    first: "Branch" = Field(description="The first branch")


class Branch(BaseModel):
    rest: list[Node]
    again: "Branch" = Field(default=None, description="Itself")


class Box(BaseModel, Generic[T]):
    item: T


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


def nodes(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for child in children + ([schema["items"]] if "items" in schema else []):
        yield from nodes(child)


@pytest.mark.parametrize("cls", [Order, Node, Branch, Box[Cat]])
def test_a_strict_schema_keeps_every_rule_of_strict_mode(cls):
    given = cls.model_json_schema()
    before = deepcopy(given)
    schema = strict_schema(given)
    assert given == before
    assert schema["type"] == "object"
    jsonschema.Draft202012Validator.check_schema(schema)
    for node in nodes(schema):
        assert not node.keys() & {"default", "oneOf", "discriminator", "uniqueItems", "format"}
        assert "$ref" not in node or len(node) == 1
        if node.get("type") == "object":
            assert (node["additionalProperties"], node["required"]) == (False, list(node["properties"]))


def test_a_strict_schema_keeps_descriptions_and_fields_named_like_keywords():
    schema = strict_schema(Order.model_json_schema())
    assert schema["properties"]["size"].items() >= {"description": "How big", "enum": ["small"]}.items()
    assert "default" in schema["properties"]
    jsonschema.validate({"size": "small", "default": None, "pet": {"kind": "dog"}, "links": []}, schema)


@pytest.mark.parametrize("kind", [dict, dict[str, int], list[dict] | None, Any, list, tuple[int, str], Open])
def test_a_field_that_strict_mode_would_change_is_sent_as_it_is(kind):
    cls = create_model("Loose", value=(kind, ...))
    schema = cls.model_json_schema()
    assert strict_schema(schema) is None
    if kind == tuple[int, str]:
        schema["properties"]["value"]["items"] = {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    assert response_format(cls)["json_schema"] == {"name": "Loose", "schema": schema, "strict": False}


def test_a_root_that_is_no_object_or_a_reference_to_nowhere_is_not_strict():
    assert strict_schema(RootModel[list[int]].model_json_schema()) is None
    assert strict_schema({"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}}}) is None


def test_the_format_is_made_once_and_has_a_name_that_the_api_takes():
    made = response_format(Box[int])
    assert made is response_format(Box[int])
    assert (made["type"], made["json_schema"]["name"]) == ("json_schema", "Box_int_")
    assert made["json_schema"]["strict"] is True
