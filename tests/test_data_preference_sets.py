"""The public sets of pairs."""

from collections import Counter

from pluralign import load_pairs, split_pairs


def test_the_public_pairs(public_data):
    pairs = load_pairs("hh-rlhf")
    assert len(pairs) == 2312 - 9 and sorted(pairs.left_out.values()) == [4, 5]
    train, test = split_pairs(pairs)
    assert not {pair.cluster for pair in train} & {pair.cluster for pair in test}
    assert (len(load_pairs("llmbar")), len(load_pairs("llmbar:processed"))) == (100, 200)
    assert (
        Counter(pair.group for pair in load_pairs("prism", attribute="Gender"))["Gender: Non-binary / third gender"]
        == 15
    )
