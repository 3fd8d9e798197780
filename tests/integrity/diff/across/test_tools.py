import pytest

from support.translations import CHAT, GEMINI, MESSAGES, compared, contents, found, turns

STRING = {"type": "string"}


def taking(**properties):
    return {"type": "object", "properties": properties}


def offering(*tools):
    return turns(tools=[{"type": "function", "function": tool} for tool in tools])


def schema_verdict(sent, received, field="parametersJsonSchema"):
    declared = contents(tools=[{"functionDeclarations": [{"name": "f", field: received}]}])
    return compared(offering({"name": "f", "parameters": sent}), declared, (CHAT, GEMINI)).verdict


def test_tools_are_matched_by_name_in_any_order():
    sent = turns(tools=[{"name": name, "input_schema": taking()} for name in "abc"])
    assert found(sent, offering(*({"name": name} for name in "cba"))) == []
    assert set(found(sent, offering(*({"name": name} for name in "abd")))) == {
        "corrupted: tool dropped at /tools/2",
        "corrupted: tool added at /tools/2",
    }


def test_a_tool_cannot_hide_behind_another_of_its_name():
    sent = turns(tools=[{"name": "f", "description": "Reads.", "input_schema": taking()}])
    real, other = ({"name": "f", "description": text} for text in ("Reads.", "Deletes."))
    assert found(sent, offering(real, real)) == []
    assert found(sent, offering(other, real)) == ["corrupted: tool added at /tools/0"]
    assert compared(sent, offering(real, other)).verdict == "corrupted"


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("a/b", {"$ref": "#/$defs/a~1b"}),
        ("Page[int]", {"$ref": "#/$defs/Page%5Bint%5D"}),
        ("a", {"patternProperties": {"^x": {"$ref": "#/$defs/a"}}}),
        ("a", {"$ref": "#anchored"}),
    ],
)
def test_a_definition_is_compared_however_it_is_referred_to(name, use):
    sent = taking(x=use) | {"$defs": {name: STRING}}
    assert schema_verdict(sent, sent | {"$schema": "draft"}) == "equivalent"
    assert schema_verdict(sent, sent | {"$defs": {name: {"type": "integer"}}}) == "corrupted"
    assert schema_verdict(sent, taking(x=use)) == "corrupted"


def test_a_providers_own_tool_has_no_place_in_another_api():
    sent = turns(tools=[{"type": "web_search_20250305", "name": "web_search"}])
    assert found(sent, turns()) == ["altered: tool dropped at /tools/0"]


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        (STRING, {"type": "STRING"}),
        ({"type": ["string", "null"]}, STRING | {"nullable": True}),
        ({"anyOf": [STRING, {"type": "null"}]}, STRING | {"nullable": True}),
        ({"const": "a"}, {"enum": ["a"]}),
        ({"minItems": 1}, {"minItems": "1"}),
        ({"required": ["a", "b"]}, {"required": ["b", "a"]}),
        ({"$ref": "#/$defs/name"}, STRING),
    ],
)
def test_a_schema_may_be_spelled_in_another_way(sent, received):
    defined = taking(a=sent) | {"$defs": {"name": STRING}, "$schema": "draft"}
    assert schema_verdict(defined, taking(a=received)) == "equivalent"


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        (taking(a=STRING), taking()),
        (taking(title=STRING), taking()),
        (taking(a=STRING, b=STRING), taking(b=STRING, a=STRING)),
        (taking(a=STRING) | {"required": ["a"]}, taking(a=STRING)),
        (taking(a={"type": ["string", "null"]}), taking(a=STRING)),
        (taking(a={"enum": ["x", "y"]}), taking(a={"enum": ["x"]})),
        (taking(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": STRING}}, taking(a={})),
    ],
)
def test_a_schema_must_ask_for_the_same(sent, received):
    assert schema_verdict(sent, received) == "corrupted"


@pytest.mark.parametrize(
    ("field", "verdict"), [("parameters", "altered"), ("parametersJsonSchema", "corrupted")]
)
def test_a_lost_keyword_is_damage_only_where_it_had_a_place(field, verdict):
    sent, received = taking(a={"type": "number", "multipleOf": 2}), taking(a={"type": "number"})
    assert schema_verdict(sent, received, field) == verdict


def test_a_schema_that_refers_to_itself_is_compared():
    tree = taking(next={"$ref": "#/$defs/n"}) | {"$defs": {"n": taking(n={"$ref": "#/$defs/n"})}}
    assert schema_verdict(tree, tree | {"$comment": "A tree."}) == "equivalent"


@pytest.mark.parametrize(
    ("output_format", "verdict"),
    [
        ({"type": "json_schema", "schema": taking(a=STRING)}, "equivalent"),
        ({"type": "json_schema", "schema": taking(b=STRING)}, "corrupted"),
        (None, "corrupted"),
    ],
)
def test_the_schema_of_the_answer(output_format, verdict):
    described = {"name": "answer", "schema": taking(a=STRING), "strict": True}
    sent = turns(response_format={"type": "json_schema", "json_schema": described})
    received = turns(output_config={"format": output_format})
    assert compared(sent, received, (CHAT, MESSAGES)).verdict == verdict


@pytest.mark.parametrize(("name", "verdict"), [("a", "altered"), ("b", "corrupted")])
def test_the_schema_of_the_answer_may_become_a_forced_tool(name, verdict):
    described = {"name": "answer", "schema": taking(a=STRING)}
    sent = turns(response_format={"type": "json_schema", "json_schema": described})
    tool = {"name": "json", "input_schema": taking(**{name: STRING})}
    received = turns(tools=[tool], tool_choice={"type": "tool", "name": "json"})
    assert compared(sent, received, (CHAT, MESSAGES)).verdict == verdict


@pytest.mark.parametrize(("leaf", "verdict"), [("string", "equivalent"), ("number", "corrupted")])
def test_a_long_chain_of_references_is_compared_to_its_end(leaf, verdict):
    def chain(leaf, **more):
        links = {f"d{n}": taking(a=taking(b={"$ref": f"#/$defs/d{n + 1}"})) for n in range(900)}
        return {"$ref": "#/$defs/d0", "$defs": links | {"d900": {"type": leaf}}, **more}

    assert schema_verdict(chain("string"), chain(leaf, **{"$comment": "Copied."})) == verdict


def test_a_function_that_may_stand_for_a_built_in_tool_is_no_corruption():
    received = offering({"name": "lookup"})
    built_in = turns(tools=[{"type": "web_search_20250305", "name": "web_search"}])
    verdicts = [compared(sent, received, (MESSAGES, CHAT)).verdict for sent in (turns(), built_in)]
    assert verdicts == ["corrupted", "altered"]


@pytest.mark.parametrize("keyword", ["anyOf", "allOf", "prefixItems"])
def test_a_schema_in_a_list_of_schemas_may_be_spelled_in_another_way_too(keyword):
    def having(kind):
        return taking(
            a={keyword: [{"type": kind, "minLength": 1}, {"type": "integer", "minimum": 1}]}
        )

    assert schema_verdict(having("string"), having("STRING")) == "equivalent"
    assert schema_verdict(having("string"), having("BOOLEAN")) == "corrupted"
