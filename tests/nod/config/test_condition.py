import pytest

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
