from dataclasses import replace

from scripted import Follower, Scripted

from pluralign import Choice
from pluralign.lab.run import Run
from pluralign.steer.modular_pluralism import Commentators, with_fitting_comment, write_comments
from pluralign.train import Session


def test_a_cut_comment_is_not_passed_on(lm):
    model = Scripted(lm, lambda prompt, _: "It is fair." if "miner" in prompt else "It is not...")
    assert write_comments(model, ["Why?"], ["a miner", "a nurse"], 8) == [["It is fair.", "(no comment)"]]


def test_modular_uses_the_comment_that_the_model_picks_and_any_model_can_comment(tmp_path, lm):
    run, choice = Run.create(tmp_path, "steer", {}), Choice("1", "Which?", ("red", "blue"), perspective="the team")
    second = Follower(lm, True)
    asked = with_fitting_comment(second, [choice, replace(choice, perspective=None)], [["First.", "Second."]] * 2)
    assert [("First." in c.question, "Second." in c.question) for c in asked] == [(False, True), (True, True)]
    commentators = Commentators(Session(run), "tiny", ["a miner", "model:tiny-gpt2"], 4)
    a, b, again = commentators.on(["Why?", "How?", "Why?"])
    assert len(a) == len(b) == 2 and a == again and set(run.record["models"]) == {"tiny", "tiny-gpt2"}
