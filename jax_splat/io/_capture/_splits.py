"""Which photos a capture sets aside for testing and validation."""

from pathlib import Path

from jax_splat.io._capture._folder import Folder, normalized
from jax_splat.io._capture._source import Split
from jax_splat.io._capture._text import listing, read_text
from jax_splat.io._messages import warn

# What keys and file names call each split.
SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "test": "test",
    "val": "val",
    "validation": "val",
    "eval": "val",
}
# A photo in several splits goes to the first, so that none is both trained on and held out.
_PRECEDENCE: tuple[Split, ...] = ("train", "test", "val")


def one_split_each(claims: dict[str, set[Split]], where: Path) -> dict[str, Split | None]:
    """`claims` has, for each photo, all the splits that name it."""
    named = set().union(*claims.values())
    # Beside test photos alone, those that no split names are the ones to train on.
    default: Split | None = "train" if named and "train" not in named else None
    if leaked := [name for name, splits in claims.items() if splits > {"train"}]:
        warn(where, f"not holding out {listing(leaked)}, also listed for training.")
    chosen: dict[str, Split | None] = {}
    for name, splits in claims.items():
        chosen[name] = min(splits, key=_PRECEDENCE.index) if splits else default
    return chosen


def listed_splits(names: list[str], root: Path, model: Path) -> dict[str, Split | None]:
    """Reads the lists of names that nerfstudio and Inria's trainer keep with a COLMAP model."""
    folder = Folder(root)
    files = [(folder.file(f"{word}_list.txt"), word) for word in SPLIT_NAMES]
    claims: dict[str, set[Split]] = {name: set() for name in names}
    for file, word in [*files, (Folder(model).file("test.txt"), "test")]:
        if file is None:
            continue
        listed = {normalized(line.strip()) for line in read_text(file).split("\n") if line.strip()}
        for name in listed & claims.keys():
            claims[name].add(SPLIT_NAMES[word])
        if unknown := sorted(listed - claims.keys()):
            warn(file, f"it names {listing(unknown)}, which the model lacks.")
    return one_split_each(claims, root)
