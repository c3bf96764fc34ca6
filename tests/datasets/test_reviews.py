import io
import tarfile

import pytest

import agentmodels as am
from agentmodels._files import read_data_file
from agentmodels.datasets._registry import Files


def serve(monkeypatch, paths):
    monkeypatch.setattr(
        "agentmodels.datasets._reviews.published_reviews.locate", lambda name, *_: Files(name, paths, False)
    )


@pytest.mark.parametrize("loader", [am.datasets.sst, am.datasets.imdb])
def test_a_stand_in_is_balanced_repeatable_and_marked(loader):
    frame = loader(data="builtin")
    assert list(frame) == ["text", "label", "split"] and frame.text.is_unique
    assert set(frame.split) == {"train", "validation", "test"}
    assert frame.groupby("split").label.mean().between(0.45, 0.55).all()
    assert frame.attrs["source"]["stand_in"]
    assert loader(data="builtin").attrs == frame.attrs


def test_no_stand_in_opinion_is_in_two_splits():
    frame, bank = am.datasets.sst(data="builtin"), read_data_file("builtin/reviews.toml")
    for label, side in enumerate(["negative", "positive"]):
        for opinion in bank[side]:
            rows = frame[frame.text.str.endswith(f" {opinion}.")]
            assert rows.split.nunique() == 1 and set(rows.label) == {label}


def test_sst_keeps_text_as_text_and_test_sentences_out_of_training(tmp_path, monkeypatch):
    bodies = ['1,NA\n0,"Seen, twice"\n', "1,None\n", '0,"Seen, twice"\n1,10\n']
    paths = [tmp_path / f"{index}.csv" for index in range(3)]
    for path, body in zip(paths, bodies, strict=True):
        path.write_text("label,sentence\n" + body)
    serve(monkeypatch, paths)
    assert am.datasets.sst().to_numpy().tolist() == [
        ["NA", 1, "train"],
        ["None", 1, "validation"],
        ["Seen, twice", 0, "test"],
        ["10", 1, "test"],
    ]


def test_imdb_reads_only_labelled_reviews_from_the_original_layout(tmp_path, monkeypatch):
    members = {
        "aclImdb/README": "no",
        "aclImdb/train/urls_pos.txt": "no",
        "aclImdb/train/unsup/0_0.txt": "no",
        "aclImdb/train/neg/0_1.txt": "Très bad.<br /><br />Avoid.",
        "aclImdb/train/pos/0_9.txt": "Fine.",
        "aclImdb/test/pos/7_10.txt": "Fine.",
    }
    with tarfile.open(tmp_path / "imdb.tar.gz", "w:gz") as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    serve(monkeypatch, [tmp_path / "imdb.tar.gz"])
    assert am.datasets.imdb().to_numpy().tolist() == [["Très bad. Avoid.", 0, "train"], ["Fine.", 1, "test"]]


def test_the_published_files(mirror):
    sst, imdb = am.datasets.sst(data="published"), am.datasets.imdb(data="published")
    counts = sst.split.value_counts()
    assert (counts["validation"], counts["test"]) == (872, 1821) and 6900 < counts["train"] <= 6920
    assert 24_500 < (imdb.split != "test").sum() <= 25_000
    assert not imdb.text.str.contains("<br />").any() and not imdb.attrs["source"]["stand_in"]
