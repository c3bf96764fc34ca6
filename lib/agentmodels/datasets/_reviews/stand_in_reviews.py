"""Generated reviews, written in the file formats of SST and IMDB so that the same loaders read them."""

import csv
import io
import itertools
import random
import tarfile
from pathlib import Path

from agentmodels._files import read_data_file, replacing

SPLITS = ("train", "validation", "test")
_DEAL = ("train", "test", "train", "validation", "train")
_REVIEWS_PER_LABEL = {"train": 3000, "test": 300}


def _sentences(split: str, label: int) -> list[str]:
    bank = read_data_file("builtin/reviews.toml")
    dealt = zip(bank["positive" if label else "negative"], itertools.cycle(_DEAL))
    opinions = [opinion for opinion, owner in dealt if owner == split]
    texts = [
        frame.format(subject=subject, opinion=opinion)
        for frame, subject, opinion in itertools.product(bank["frames"], bank["subjects"], opinions)
    ]
    return [text[0].upper() + text[1:] for text in texts]


def write_sst(folder: Path) -> list[Path]:
    paths = [folder / f"{split}.csv" for split in SPLITS]
    for split, path in zip(SPLITS, paths, strict=True):
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            rows = [(label, text) for label in (0, 1) for text in _sentences(split, label)]
            csv.writer(file).writerows([("label", "sentence"), *rows])
    return paths


def write_imdb(folder: Path) -> list[Path]:
    rng, asides = random.Random(0), read_data_file("builtin/reviews.toml")["asides"]
    path = folder / "reviews.tar"
    with replacing(path) as scratch, tarfile.open(scratch, "w", format=tarfile.USTAR_FORMAT) as archive:
        for split, label in itertools.product(_REVIEWS_PER_LABEL, (0, 1)):
            agreeing, opposing = _sentences(split, label), _sentences(split, 1 - label)
            for number in range(_REVIEWS_PER_LABEL[split]):
                opinions = rng.sample(opposing, rng.randint(0, 1)) + rng.sample(agreeing, rng.randint(2, 5))
                review = f"{' '.join(rng.sample(asides, 2))}<br /><br />{' '.join(opinions)}".encode()
                side = f"pos/{number}_9" if label else f"neg/{number}_2"
                member = tarfile.TarInfo(f"aclImdb/{split}/{side}.txt")
                member.size = len(review)
                archive.addfile(member, io.BytesIO(review))
    return [path]
