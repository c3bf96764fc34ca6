"""Making sure that stories come in pairs, as probing and steering need."""

import zlib

import pandas as pd

from agentmodels._errors import AgentModelsError
from agentmodels.datasets._beliefs.statements import BELIEFS, statements

_FEWEST, _FOR_A_VERDICT = 3, 20


def paired(stories: pd.DataFrame) -> pd.DataFrame:
    """`stories`, once it is checked that they have enough pairs to split.

    With no `pair` column, each false-belief story is matched with another, true-belief story, and no
    story is used twice. `attrs["notes"]` then says so.
    """
    if "condition" not in stories:
        raise AgentModelsError("Probing and steering need a condition column: true_belief or false_belief.")
    counts = [int((stories.condition == condition).sum()) for condition in BELIEFS]
    found = stories if "pair" in stories else _matched(stories)
    if (pairs := statements(found).pair.nunique() if len(found) else 0) < _FEWEST:
        raise AgentModelsError(
            f"There are too few stories: {pairs}, where {_FEWEST} are needed to run and about "
            f"{_FOR_A_VERDICT} for a verdict. A true-belief and a false-belief version count together as "
            f"one, and controls do not count. Of the {len(stories)} rows, {counts[0]} are true belief and "
            f"{counts[1]} false."
        )
    return found


def _matched(stories: pd.DataFrame) -> pd.DataFrame:
    # By a digest, since a benchmark is often sorted by kind, and a run takes only the first pairs.
    keys = [zlib.crc32(f"{row.story}{row.question}".encode()) for row in stories.itertuples()]
    mixed = stories.assign(key=keys).sort_values(["key", "story"])
    sides, used = list[pd.DataFrame](), set[str]()
    for condition in sorted(BELIEFS, key=lambda name: mixed.story[mixed.condition == name].nunique()):
        side = mixed[(mixed.condition == condition) & ~mixed.story.isin(used)].drop_duplicates("story")
        # Some stories have both kinds of question, and the other side needs its share of them.
        spare = mixed.story[mixed.condition.isin(BELIEFS)].nunique() // 2
        alone = ~side.story.isin(mixed.story[mixed.condition != condition])
        sides.append(side[alone | ((~alone).cumsum() <= spare - alone.sum())] if not sides else side)
        used |= set(sides[-1].story)
    count = min(map(len, sides))
    found = pd.concat([side[:count].assign(pair=range(count)) for side in sides]).drop(columns="key")
    found = found.sort_values(["pair", "condition"], ascending=[True, False], ignore_index=True)
    note = (
        f"No story comes in two versions, so {count:,} false-belief stories are each matched with another, "
        f"true-belief story, and {len(stories) - len(found):,} rows are left out. This tests both kinds of "
        "belief, but not the effect of changing only what the protagonist saw."
    )
    if "protagonist" in found:
        found["story"] = "This is a story about " + found.protagonist + ". " + found.story
        note += " A first sentence says who the protagonist is."
    found.attrs = {**stories.attrs, "notes": [*stories.attrs.get("notes", ()), note]}
    return found
