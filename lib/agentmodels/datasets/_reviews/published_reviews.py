"""SST and IMDB: film reviews with a positive or negative label."""

import re
import tarfile
import zlib
from pathlib import Path

import pandas as pd

from agentmodels.datasets._registry import Files, locate
from agentmodels.datasets._reviews.stand_in_reviews import SPLITS, write_imdb, write_sst

_REVIEW = re.compile(r"aclImdb/(train|test)/(pos|neg)/\d+_\d+\.txt")


def sst(*, data: str = "auto") -> pd.DataFrame:
    """Sentences with `text`, `label` (1 is positive) and `split`: train, validation or test."""
    files = locate("sst", data, write_sst)
    parts = [
        pd.read_csv(path, keep_default_na=False, dtype={"sentence": str}).assign(split=split)
        for split, path in zip(SPLITS, files.paths, strict=True)
    ]
    return _tidy(pd.concat(parts).rename(columns={"sentence": "text"}), files)


def imdb(*, data: str = "auto") -> pd.DataFrame:
    """Whole reviews, with the columns of `sst`. A fixed tenth of the training reviews is for validation."""
    files = locate("imdb", data, write_imdb)
    rows = []
    for name, review in sorted(_reviews_in(files.paths[0]).items()):
        _, split, side, _ = name.split("/")
        text = " ".join(review.replace("<br />", " ").split())
        held_out = split == "train" and zlib.crc32(text.encode()) % 10 == 0
        rows.append((text, int(side == "pos"), "validation" if held_out else split))
    return _tidy(pd.DataFrame(rows, columns=["text", "label", "split"]), files)


def _reviews_in(path: Path) -> dict[str, str]:
    with tarfile.open(path) as archive:
        return {
            member.name: file.read().decode()
            for member in archive
            if _REVIEW.fullmatch(member.name) and (file := archive.extractfile(member))
        }


def _tidy(frame: pd.DataFrame, files: Files) -> pd.DataFrame:
    """Keep each text once, in the latest split that has it, so that no test text is ever trained on."""
    ordered = pd.concat([frame[frame.split == split] for split in SPLITS])
    tidy = ordered.drop_duplicates("text", keep="last")[["text", "label", "split"]].reset_index(drop=True)
    tidy.attrs["source"] = files.source()
    return tidy
