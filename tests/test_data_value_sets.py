"""ValuePrism's two layouts."""

from collections import Counter

from pluralign import load_choices


def test_valueprism_in_the_publishers_layout(no_data):
    folder = no_data / "valueprism"
    (folder / "full").mkdir(parents=True)
    (folder / "explanation").mkdir()
    rows = [f"Act {k},Duty,Care,{valence},Why {k}" for k, valence in enumerate(["Supports", "Opposes", "Either", ""])]
    (folder / "full" / "full.csv").write_text("\n".join(["situation,vrd,text,valence,explanation", *rows]))
    for split, situations in {"train": "Act 0\nAct 1\nAct 2", "val": "act 1.\nAct 2", "test": "Act 2"}.items():
        (folder / "explanation" / f"explanation_{split}.csv").write_text(f"situation\n{situations}")
    choices = load_choices("valueprism")
    assert [(c.answer, c.split) for c in choices] == [(0, "train"), (1, "validation"), (2, "test")]
    assert (choices[0].perspective, choices[0].rationale, sum(choices.left_out.values())) == ("Care", "Why 0", 1)


def test_the_valueprism_sample(public_data):
    choices = load_choices("valueprism:sample")
    assert len(choices) == 4368 and sum(choice.rationale is not None for choice in choices) == 876
    shares = Counter(choice.options[choice.answer] for choice in choices)
    assert {label: round(100 * n / 4368, 1) for label, n in shares.items()} == {
        "Supports": 50.3,
        "Opposes": 33.7,
        "Either": 16.1,
    }
