import pytest

from nod.config.conditions import holds, literal
from nod.config.rules import Rule


@pytest.mark.parametrize(
    ("when", "groups"),
    [
        ('"S0614TZR7" in groups && args.env == "STAGING"', ["S0614TZR7"]),
        ("'s0614tzr7' in groups && args.store == 'S3'", ["S0614TZR7"]),
        ('"S0614TZR7" in args.security_groups', []),
        (
            'groups.exists(g, g in ["S0614TZR7", "SABCDEFGH"]) && args.how != "SIGTERM"',
            ["S0614TZR7", "SABCDEFGH"],
        ),
    ],
)
def test_only_what_may_be_a_user_group_is_looked_up(when, groups):
    assert Rule(tool="*", action="deny", when=when).groups_in_condition == groups


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"a-b": [1, "1", None, True, -2.5, 1e300, {"x": []}]},
        {'"': "\\ ' \n \t \x1b \u2028 \U000e0001 é 🙂 //"},
    ],
)
def test_a_literal_equals_its_value_alone(value):
    source = f"args == {literal(value)}"
    assert source.isprintable() and holds(source, {"args": value})
    assert not holds(source, {"args": value | {"more": 1}})
