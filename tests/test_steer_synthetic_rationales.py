from scripted import Scripted, teacher_script

from pluralign import load_choices
from pluralign.lm import Sampling
from pluralign.steer.synthetic_rationales import teach


def test_a_teacher_keeps_right_traces_and_justifies_the_rest(lm):
    traces = teach(Scripted(lm, teacher_script), lm.chat, load_choices("planted")[:3], "letter", Sampling())
    assert [trace.rationale for trace in traces] == ["I worked this out alone.", "It suits the team well.", None]


def test_a_trace_leaves_the_student_room_for_its_answer(lm):
    teacher = Scripted(lm, lambda *_: "the red team fits. the red card fits the round. the card fits.")
    (trace,) = teach(teacher, lm.chat, load_choices("planted")[:1], "text", Sampling(max_new_tokens=12))
    assert (trace.rationale, trace.outcome) == (None, "dropped: too long for the student")


def test_a_cut_trace_is_not_taught(lm):
    teacher = Scripted(lm, lambda *_: "the red team fits the round. Answer: red...")
    (trace,) = teach(teacher, lm.chat, load_choices("planted")[:1], "text", Sampling())
    assert (trace.rationale, trace.outcome) == (None, "dropped: cut by the token limit")
