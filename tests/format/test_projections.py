"""A stored journal reads as it did in the release. These tests need no process, so run them after each edit."""

import json

import pytest

from tests.format import projections
from tests.format.stored import COMMITS, FOLDER, sample_of


@pytest.mark.parametrize("aspect", ["history", "post_keys", "call_ids", "hooks_to_tell"])
@pytest.mark.parametrize("commit", COMMITS)
def test_each_stored_conversation_reads_the_same(commit, aspect):
    then = json.loads((FOLDER / f"{commit}-projections.json").read_text(encoding="utf-8"))
    now = projections.of(sample_of(commit))
    assert any(each[aspect] for each in then.values())
    assert {id: each[aspect] for id, each in now.items()} == {id: each[aspect] for id, each in then.items()}
