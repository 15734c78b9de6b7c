from nod.conversation.turns import Prompt
from nod_demo.model import Say
from workers.tools.function import Signature


def resize(size: tuple[int, int], tags: list[tuple[str, int]] | None = None): ...


def sent_for(spec, ask, server, provider):
    ask(provider, Say("ok"), prompt=Prompt(system="Be brief.", tools=(spec,)))
    [tool] = server.requests[-1].body["tools"]
    return (tool.get("input_schema") or tool.get("function", tool)["parameters"])["properties"]


def test_a_tuple_gets_items_where_needed_and_its_definition_stays(ask, server, provider):
    spec = Signature("resize", resize).spec
    sent = sent_for(spec, ask, server, provider)
    assert "items" not in spec.parameters["properties"]["size"]
    if provider == "anthropic":
        assert sent == spec.parameters["properties"]
    else:
        assert sent["size"]["items"] == {"type": "integer"}
        assert sent["tags"]["anyOf"][0]["items"]["items"] == {
            "anyOf": [{"type": "string"}, {"type": "integer"}]
        }


def test_a_pattern_that_a_provider_may_refuse_goes_as_words(ask, server, provider):
    parameters = {
        "type": "object",
        "properties": {"a": {"pattern": r"^\p{L}$"}, "pattern": {"pattern": "^b$"}},
    }
    spec = Signature("resize", resize).spec.model_copy(update={"parameters": parameters})
    sent = sent_for(spec, ask, server, provider)
    assert sent == {"a": {"description": r"Must match ^\p{L}$"}, "pattern": {"pattern": "^b$"}}


def test_what_llama_cpp_cannot_make_a_grammar_of_goes_as_words(ask, server, provider):
    written = {"a": {"pattern": r"\S", "maxLength": 2000}, "b": {"pattern": "^b$", "maxLength": 1000}}
    parameters = {"type": "object", "properties": written}
    spec = Signature("resize", resize).spec.model_copy(update={"parameters": parameters})
    in_words = written | {"a": {"description": r"Must match \S At most 2000 characters."}}
    assert sent_for(spec, ask, server, provider) == (written if provider == "anthropic" else in_words)
