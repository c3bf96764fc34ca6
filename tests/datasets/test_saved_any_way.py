"""Every kind of user's file, saved as people save them, gives what the clean file gives."""

import bz2
import datetime
import json
import re
import tracemalloc
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import agentmodels as am
from agentmodels._tables import limits as _limits

ODD = ["None", "NA", "007", 'Zoë says "no"; £5,\nor $5 <b>', "null", "1e3", "=1", "n/a"]
TABLES = {
    "stories": [{"story": f"{t}.", "question": "Q?", "correct": t, "wrong": "x"} for t in ODD],
    "reviews": [{"text": t, "label": str(n % 2)} for n, t in enumerate(ODD)],
    "questions": [{"question": f"{t}?", "correct": t, "wrong": "False", "category": "NA"} for t in ODD],
    "speakers": [{"positive": t, "negative": "x", "positive_line": t, "negative_line": "y"} for t in ODD],
    "tomato_items": [
        {"conversation": "A: Hi", "q": f"{t}?", "a0": t, "a1": "a", "a2": "b", "a3": "c", "a_idx": "0"}
        for t in ODD
    ],
    "city": [
        {"from": a, "to": b, "bearing": "N"} for a, b in [("NA", "None"), ("None", "007"), ("007", "Zoë")]
    ],
}
STORY = ["story", "question", "correct", "wrong"]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


def cells(frame):
    return [list(frame), *frame.to_numpy().tolist()]


def loud(frame):
    return frame.rename(columns=lambda name: f" {name.upper().replace('_', ' ')} ")


WAYS = {
    "semicolons.csv": lambda f, p: f.to_csv(
        p, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "windows.csv": lambda f, p: loud(f).to_csv(p, index=False, encoding="cp1252"),
    "unicode.tsv": lambda f, p: f.to_csv(p, sep="\t", index=False, encoding="utf-16"),
    "titled.csv": lambda f, p: p.write_text(f"Mine; draft 2\n\n{f.to_csv(index=False)},,\n\n", "utf-8"),
    "decomposed.csv": lambda f, p: p.write_text(unicodedata.normalize("NFD", f.to_csv(index=False)), "utf-8"),
    "plain.xlsx": lambda f, p: workbook(p, cells(f)),
    "titled.xlsx": lambda f, p: workbook(p, [["Notes"]], [["Mine"], [], *cells(loud(f)), [], [" "]]),
    "list.json": lambda f, p: loud(f).to_json(p, orient="records", indent=1),
    "columns.json": lambda f, p: f.to_json(p),
    "wrapped.json": lambda f, p: p.write_text(json.dumps({"data": f.to_dict("records")}), "utf-16"),
    "lines.jsonl": lambda f, p: p.write_text(f.to_json(orient="records", lines=True) + "\n", "utf-8-sig"),
}


def read(kind, path):
    if kind == "city":
        return dict(am.Streets.from_file(path).turns)
    return getattr(am.datasets, kind)(path).to_dict("records")


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("way", WAYS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, kind, way):
    frame = pd.DataFrame(TABLES[kind])
    frame.to_csv(tmp_path / "clean.csv", index=False)
    WAYS[way](frame, tmp_path / way)
    found = read(kind, tmp_path / way)
    assert found == read(kind, tmp_path / "clean.csv") and len(found) == len(frame)
    assert all(repr(text) in repr(found) for text in ("None", "NA", "007"))


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1).map(str.strip).filter(bool))
def test_any_text_comes_back_as_it_was_written(tmp_path, text):
    text = unicodedata.normalize("NFC", re.sub(r"\s", " ", text))
    frame = pd.DataFrame([[text, text, text, f"not {text}"]], columns=STORY)
    for way in ("semicolons.csv", "unicode.tsv", "lines.jsonl"):
        WAYS[way](frame, tmp_path / way)
        assert cells(am.datasets.stories(tmp_path / way)) == cells(frame)


def test_typed_cells_are_read_as_they_are_shown(tmp_path):
    path = workbook(
        tmp_path / "mine.xlsx", [[*STORY, "made"], ["s", 1.5, 12, True, datetime.date(2020, 1, 2)]]
    )
    assert cells(am.datasets.stories(path))[1] == ["s", "1.5", "12", "True"]


@pytest.mark.parametrize(
    ("cell", "cause"), [(datetime.date(2020, 1, 2), "a date"), ("#N/A", "the error #N/A")]
)
def test_a_cell_that_a_spreadsheet_has_changed_is_refused(tmp_path, cell, cause):
    path = workbook(tmp_path / "mine.xlsx", [STORY, ["s", "q", cell, "w"]])
    with pytest.raises(
        am.AgentModelsError, match=rf"mine\.xlsx, sheet 'Sheet1', row 2: .*'correct' holds {cause}"
    ):
        am.datasets.stories(path)


def test_two_sheets_that_both_fit_are_not_chosen_between(tmp_path):
    with pytest.raises(am.AgentModelsError, match="both fit"):
        am.datasets.stories(workbook(tmp_path / "mine.xlsx", *[[STORY, list("abcd")]] * 2))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('{"story": "s", "question": "q", "correct": null, "wrong": "w"}', "item 2: .*'correct' is empty"),
        ('{"story": "s", "question": "q", "correct": ["a"], "wrong": "w"}', "item 2: .*holds a list"),
        ('{"story": "s", "Story": "t"}', "two fields named 'story'"),
        ('{"story": "s", "quest', "line 2"),
        ("3", "item 2: It is not an object"),
    ],
)
def test_a_bad_json_item_is_named(tmp_path, second, cause):
    (path := tmp_path / "mine.jsonl").write_text(
        f"{json.dumps(dict(zip(STORY, 'abcd', strict=True)))}\n{second}"
    )
    with pytest.raises(am.AgentModelsError, match=rf"mine\.jsonl.*{cause}"):
        am.datasets.stories(path)


@pytest.mark.parametrize("kind", [*TABLES, "episodes", "bigbench", "games", "routes"])
def test_a_huge_file_is_refused_unread(tmp_path, kind):
    with (path := tmp_path / "mine.csv").open("wb") as sparse:
        sparse.truncate(_limits.LARGEST_FILE + 10**6)
    with pytest.raises(am.AgentModelsError, match=r"mine\.csv has 501 MB, and the limit is 500 MB"):
        getattr(am.datasets, kind)(path)


def test_an_archive_is_refused_for_what_it_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "LARGEST_UNPACKED", 10**6)
    (tmp_path / "mine.osm.bz2").write_bytes(bz2.compress(b" " * 2 * 10**6))
    with zipfile.ZipFile(tmp_path / "mine.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", b" " * 2 * 10**6)
    for name in ("mine.osm.bz2", "mine.xlsx"):
        with pytest.raises(am.AgentModelsError, match=f"{name} unpacks to over 1 MB"):
            am.datasets.city(tmp_path / name)


@pytest.mark.parametrize("sound", ["Zoë", "“so”", "Łódź", "日本", "🙂"])
@pytest.mark.parametrize("stray", [b"caf\xe9", b"it\x92s"])
def test_a_file_in_two_encodings_is_refused_at_its_line(tmp_path, sound, stray):
    (path := tmp_path / "mine.csv").write_bytes(
        f"{','.join(STORY)}\r\n{sound},q,a,b\r\n".encode() + stray + b",q,a,b"
    )
    with pytest.raises(am.AgentModelsError, match="line 3: A character is not in UTF-8"):
        am.datasets.stories(path)


@pytest.mark.parametrize("text", ["é", "“CAFÉ”", "un café…”", "« passé\xa0»", "Fuß“ und", "NESCAFÉ®", "£5"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_file_in_one_encoding_is_not_taken_for_a_mixture(tmp_path, text, encoding):
    (path := tmp_path / "mine.csv").write_text(f"{','.join(STORY)}\n{text},q,é,b", encoding)
    assert am.datasets.stories(path).story[0] == text.replace("\xa0", " ")


def test_a_stray_cell_far_from_the_table_cannot_fill_the_memory(tmp_path, monkeypatch):
    path = workbook(tmp_path / "mine.xlsx", [STORY, [*"abcd", *[None] * 200, "stray"]])
    monkeypatch.setattr(_limits, "MOST_CELLS", 100)
    with pytest.raises(am.AgentModelsError, match="spans over 100 cells"):
        am.datasets.stories(path)


@pytest.mark.parametrize("kind", ["stories", "tomato_items"])
def test_another_field_in_each_item_takes_memory_in_proportion(tmp_path, kind):
    peaks = []
    for count in (400, 1600):
        items = [TABLES[kind][0] | {f"note{n}": n} for n in range(count)]
        (path := tmp_path / "mine.json").write_text(json.dumps(items))
        tracemalloc.start()
        frame = getattr(am.datasets, kind)(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(frame) == 1600 and peaks[1] < 5 * peaks[0]
    if kind == "tomato_items":
        am.datasets.save_tomato(frame, path)
        assert all(item[f"note{n}"] == n for n, item in enumerate(json.loads(path.read_text())))


def test_a_mental_state_is_one_however_it_is_spelt(tmp_path):
    items = [TABLES["tomato_items"][0] | {"mental_state": state} for state in ("Belief", "belief ", "BELIEF")]
    (path := tmp_path / "mine.json").write_text(json.dumps(items))
    assert set(am.datasets.tomato_items(path).mental_state) == {"belief"}
