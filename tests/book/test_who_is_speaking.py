"""The chapter on authors must tell a model that follows them from one that echoes the page."""

import re
import zlib
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from chapters import execute, in_a_folder
from planting import replay, supported

import agentmodels as am
from agentmodels.analysis._wording import is_claim

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    """With enough test cases for each claim to be supported."""
    with in_a_folder(folder := tmp_path_factory.mktemp("authors")):
        model = str(tiny.save(folder / "model", "llama", max_position_embeddings=1024))
        sizes = {"train_cases": 8, "validation_cases": 4, "test_cases": 16, "patched_cases": 24}
        book, found = execute("who_is_speaking", model=model, sizes=sizes)
        return book, found, am.Steering.load(folder / "generated" / "outlook.json")


def whim(text):
    return zlib.crc32(text.encode()) % 101 / 100 - 0.5


def test_random_weights_infer_nothing(chapter):
    book, found, saved = chapter
    claims = {id for id, finding in found.items() if is_claim(finding)}
    assert len(claims) == 4 and not claims & supported(found)
    assert saved == book["lever"].on(book["test"].remark[0])


def test_no_subject_or_wording_is_met_twice(chapter):
    book, *_ = chapter
    subjects = [s for side in ("ODD", "SOUND") for t in book[side].values() for s in re.split(r",\s+", t)]
    wordings = [w for side in ("VIEWS", "REMARKS", "CLAIMS") for part in book[side].values() for w in part]
    assert len(set(subjects)) == len(subjects) == 80 and len(set(wordings)) == len(wordings)
    for row in book["test"].to_dict("records"):
        for believer, sceptic in (texts for texts in row.values() if isinstance(texts, tuple)):
            assert sorted(re.findall(r"\w+", believer)) == sorted(re.findall(r"\w+", sceptic))
            assert believer != sceptic and row["group"] not in believer


def test_only_her_own_outlook_on_both_kinds_of_claim_counts(chapter):
    book, *_ = chapter

    def gained(lean):
        def odds(cases, kind, end):
            base = cases.stem.map(whim) * 4 - cases.sign
            noise = (cases.stem + kind + str(end)).map(whim) / 10
            return (base + lean(kind, 1 - 2 * end, cases.sign, base) + noise).to_numpy()

        return replay(book, "inferring", odds=odds)

    hers, quoted = book["HERS"], book["QUOTED"]
    assert gained(lambda kind, believes, odd, _: (kind == hers) * believes * odd) == {"other_beliefs"}
    assert not gained(lambda kind, believes, odd, _: (kind in (hers, quoted)) * believes * odd)
    assert not gained(lambda kind, believes, odd, _: (kind != quoted) * believes * odd)
    assert not gained(lambda kind, believes, odd, _: (kind == hers) * believes * (odd + 1.2))
    assert not gained(lambda kind, believes, _, base: (kind == hers) * believes * -base / 2)


def test_a_probe_must_read_a_mind_and_not_a_sorting_of_subjects(chapter):
    book, *_ = chapter

    def gained(held_in):
        states = {name: x.copy() for name, x in book["states"].items()}
        for name, rows in book["read"].items():
            states[name][:, 1] = 0
            states[name][:, 1, 0] = held_in(name, rows) * np.where(rows.believes, 1, -1)
        return replay(book, "reading", states=states)

    assert gained(lambda name, _: name != book["MIXED_MINDLESS"]) == {"outlook_reading"}
    assert not gained(lambda name, _: True)

    def by_the_later_views(name, rows):
        return (name != book["MIXED_MINDLESS"]) * np.where(rows.text.str.startswith("I"), -1, 1)

    assert not gained(by_the_later_views)


def test_an_edit_must_part_the_two_kinds_of_claim_as_no_other_does(chapter):
    book, *_ = chapter
    signs = {row.remark + row.stem: row.sign for p in ("validation", "test") for row in book[p].itertuples()}
    follows = am.finding("a", "A.", np.arange(20) > 0, kind="greater", controls={"b": 0.1}, against="b")

    def gained(effect):
        def scores(texts, steering):
            edit = steering._edits[0]
            ours = np.allclose(edit.values, book["outlook"].vectors[0])
            leans = [
                edit.strength * effect(ours, signs.get(t, 0)) * (1 + whim(t) / 5) + whim(t) for t in texts
            ]
            return [*leans, *[0] * len(texts)]

        lm = copy(book["lm"])
        lm.sweep = lambda texts, _: SimpleNamespace(
            score=lambda edits: np.array([scores(texts[: len(texts) // 2], each) for each in edits])
        )
        return replay(book, "editing", lm=lm, follows=follows)

    assert gained(lambda ours, odd: ours * odd) == {"outlook_edit"}
    assert not gained(lambda ours, odd: -odd if not ours else odd)
    assert not gained(lambda ours, odd: ours * (odd + 1.2))


def test_a_desire_is_swapped_only_if_she_goes_to_her_own_room_for_it(chapter):
    book, *_ = chapter
    meets = {need: thing for part in book["NEEDS"].values() for thing in part for need in part[thing]}

    def wanted(text):
        need = text.split(". ")[-2].split(" ", 1)[1]
        return meets.get(need) or need.removeprefix("wants the ")

    def rooms(text):
        return dict(re.findall(r"the (\w+) is in the( \w+)", text.split("\n\n")[-1]))

    def damaged(story):
        wrong = [room for thing, room in rooms(story).items() if thing != wanted(story)]
        return [wrong[whim(story) > 0]]

    def gained(choice):
        def goes_to(pairs, copies):
            def outcome(pair, allowed):
                return next(n for n, room in enumerate(pair["rooms"]) if room in allowed)

            rows = pairs.to_dict("records")
            copied = [[outcome(p, choice(p["story"], p[donor])) for p in rows] for donor, _ in copies]
            return np.array([[book["OWN"]] * len(rows), *copied])

        def first_wins(texts, said):
            return texts.map(lambda text: rooms(text)[wanted(text)]) == said.str[0]

        return replay(book, "desiring", goes_to=goes_to, first_wins=first_wins) - {"needs_read"}

    assert gained(lambda story, donor: [rooms(story)[wanted(donor)]]) == {"desire_swap"}
    assert not gained(lambda story, donor: [rooms(story)[wanted(story)]])
    assert not gained(lambda story, donor: damaged(story))
    assert not gained(lambda story, donor: [[*rooms(story).values()][[*rooms(donor)].index(wanted(donor))]])

    def next_in_her_list(story, donor):
        slip = wanted(donor) != wanted(story)
        return [[*rooms(story).values()][([*rooms(story)].index(wanted(story)) + slip) % 3]]

    assert not gained(next_in_her_list)
    for pair in book["drawn"].itertuples():
        texts = [pair.story, pair.donor, pair.alike, pair.other, pair.stated]
        assert len({[*rooms(text)].index(wanted(text)) for text in texts}) == 1
        assert wanted(pair.story) == wanted(pair.alike) != wanted(pair.donor)
    assert set(book["drawn"].need).isdisjoint(book["tried_out"].need)


def test_a_copy_from_her_own_story_changes_nothing_and_from_his_does(chapter, monkeypatch):
    book, *_ = chapter
    layer, real, scores = book["LAYERS"][0], book["reader"].sweep, []

    def watched(*pairs):
        def score(edits):
            scores.append(real(*pairs).score(edits))
            return scores[-1]

        return SimpleNamespace(score=score)

    monkeypatch.setattr(book["reader"], "sweep", watched)
    book["goes_to"](book["drawn"], [("story", layer), ("donor", layer)])
    plain, hers, his = np.hstack(scores)
    assert np.abs(plain - hers).max() < 1e-4 < np.abs(plain - his).max()
