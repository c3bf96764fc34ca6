"""An optional column under nearly the right name is refused, since ignoring it would change the result."""

import pandas as pd
import pytest

import agentmodels as am

ROWS = range(8)
SPEAKERS = {"positive": [f"a{n}" for n in ROWS], "negative": [f"b{n}" for n in ROWS]}
STORIES = {name: [f"{name} {n}" for n in ROWS] for name in ("story", "question", "correct", "wrong")}
REVIEWS = {"text": [f"t{n}" for n in ROWS], "label": ["yes", "no"] * 4}
TOMATO = {name: [name] for name in ("conversation", "q", "a0", "a1", "a2", "a3")} | {"a_idx": [0]}
STREETS = {"from": list("abcdefgh"), "to": list("bcdefgha"), "bearing": ["N"] * 8}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "xlsx": lambda frame, path: frame.to_excel(path),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("reader", "columns", "given", "meant"),
    [
        ("speakers", SPEAKERS, "positive_lines", "positive_line"),
        ("speakers", SPEAKERS, "NegativeLine", "negative_line"),
        ("speakers", SPEAKERS, "pos_line", "positive_line"),
        ("speakers", SPEAKERS, "line_negative", "negative_line"),
        ("stories", STORIES, "pair_id", "pair"),
        ("stories", STORIES, "piar", "pair"),
        ("reviews", REVIEWS, "data_split", "split"),
        ("stories", STORIES, "conditon", "condition"),
        ("questions", STORIES, "Categories", "category"),
        ("reviews", REVIEWS, "splits", "split"),
        ("tomato_items", TOMATO, "false_beliefs", "false_belief"),
        ("city", STREETS, "one way", "oneway"),
    ],
)
def test_a_near_miss_is_named_and_any_other_column_is_passed_over(
    tmp_path, reader, columns, given, meant, kind
):
    read, path = getattr(am.datasets, reader), tmp_path / f"mine.{kind}"
    frame = pd.DataFrame(columns).assign(
        id=1, notes="x", source="y", position=2, positive_label=3, subcategory="z"
    )
    WRITERS[kind](frame, path)
    read(path)
    WRITERS[kind](frame.assign(**{given: "x"}), path)
    with pytest.raises(am.AgentModelsError, match=f"looks meant for '{meant}'"):
        read(path)
