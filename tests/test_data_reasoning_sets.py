"""Trees of critiqued steps."""

import pytest
from data_files import tree

from pluralign import UserError, load_chains


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_tree_within_the_limits_is_read_whole():
    assert len(load_chains(tree({k: [k + 1] for k in range(200)} | {200: []}))[0].steps) == 200
    assert len(load_chains(tree({0: [1, 2], 1: [3], 2: [3], 3: []}))) == 2


@pytest.mark.parametrize(
    "children, fields, message",
    [
        ({0: "12", 1: [], 2: []}, {}, "a list of `children`"),
        ({0: [1], 1: []}, {"thought": None}, "`thought` is empty"),
        ({0: [1], 1: []}, {"score": [1]}, "one number"),
        ({0: [1], 1: []}, {"reasoning": ["Fair."]}, "`reasoning` must be text"),
    ],
)
def test_a_node_of_the_wrong_shape_is_named(children, fields, message):
    with pytest.raises(UserError, match=f"row 1: .*{message}"):
        load_chains(tree(children, **fields))
