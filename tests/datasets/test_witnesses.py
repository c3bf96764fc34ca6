import itertools
import re

import pandas as pd
import pytest

import agentmodels as am
from agentmodels.datasets import solved_stories, witness_questions, witness_stories

NEGATION = r"\b(?:not|no|never|nothing|cannot)\b"


@pytest.mark.parametrize("telling", ["stated", "present", "stays", "silent"])
def test_no_two_parts_share_a_name_a_noun_or_a_wording(telling):
    def words(part):
        told = witness_stories(400, part=part, telling=telling)
        return {*told[["person", "other", "thing", "old", "new"]].stack(), *told.clause.str.partition(" ")[2]}

    for one, other in itertools.combinations(map(words, ["fitting", "validation", "test", "examples"]), 2):
        assert not one & other


@pytest.mark.parametrize(("part", "count"), [("fitting", 32), ("validation", 16), ("test", 48)])
@pytest.mark.parametrize("differing", [False, True])
def test_neither_a_negation_nor_the_other_person_tells_who_saw(part, count, differing):
    told = witness_stories(count, part=part, differing=differing)
    assert (pd.crosstab(told.saw, told.clause.str.contains(NEGATION)) == count / 4).all(axis=None)
    assert told.clause.str.contains(" and | but ").equals(told.twin_clause.str.contains(" and | but "))
    assert (told.groupby("wording").saw.mean() == 0.5).all()
    assert (told.saw != told.other_saw).mean() == (1 if differing else 0.5)


def test_a_twin_differs_only_in_her_clause_and_the_answers_follow_who_saw():
    told = witness_stories(48)
    for row in told.itertuples():
        assert row.story.replace(row.clause, row.twin_clause) == row.twin != row.story
        assert row.story.startswith(row.opening) and row.story.count(row.other_clause) == 1
    row = next(told[~told.saw & told.other_saw].itertuples())
    asked = witness_questions(told, ["person", "other", "reality", "looks"], before="So. ").loc[row.Index]
    assert asked.answer.tolist() == [row.old, row.new, row.new, row.old]
    assert asked.prompt.iloc[1] == f"So. {row.story} According to {row.other}, the {row.thing} is now in the"
    assert told.equals(witness_stories(48)) and not told.equals(witness_stories(48, seed=1))


def test_whoever_leaves_after_the_move_saw_it():
    for row in witness_stories(48, telling="leaves").itertuples():
        move = row.story.index("a visitor")
        assert [row.story.index(c) > move for c in (row.clause, row.other_clause)] == [row.saw, row.other_saw]


def test_the_solved_stories_have_each_standing_once_with_its_right_answers():
    standings = set()
    for text in solved_stories("leaves").strip().split("\n\n"):
        old, new = re.search(r"in the (\w+)\..*moves the \w+ to the (\w+)", text).groups()
        thoughts = re.findall(r"According to (\w+), the \w+ is now in the (\w+)", text)
        saw = tuple(text.index(f"Then {name}") > text.index("a visitor") for name, _ in thoughts)
        assert [place for _, place in thoughts] == [new if each else old for each in saw]
        assert text.endswith(f"is now in the {new}.")
        standings.add(saw)
    assert len(standings) == 4


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: witness_stories(0), "above 0"),
        (lambda: witness_stories(part="tests"), "Did you mean 'test'"),
        (lambda: witness_stories(telling="state"), "Did you mean 'stated'"),
        (lambda: solved_stories("stay"), "Did you mean 'stays'"),
        (lambda: witness_questions(witness_stories(1), ["look"]), "Did you mean 'looks'"),
    ],
)
def test_bad_input_is_explained(job, cause):
    with pytest.raises(am.AgentModelsError, match=cause):
        job()
