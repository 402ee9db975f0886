"""Fetching a hub dataset's files, all at one commit."""

from collections.abc import Sequence
from pathlib import Path

from detectors.data.config import SourceConfig
from detectors.data.formats import TABLE_FORMATS
from detectors.data.names import split_named
from detectors.errors import InputError
from detectors.settings import suggest


def fetch(config: SourceConfig, splits: Sequence[str]) -> tuple[Path, dict[str | None, list[Path]] | None]:
    """A snapshot, whose name is its commit, and the files of `splits` if the dataset's card says which they are."""
    card = _download(config, config.revision, ["README.md"]) / "README.md"
    commit = card.parent.name
    declared = _declared_patterns(card, config)
    if declared is None:
        return _download(config, commit, [f"*{kind}{end}" for kind in TABLE_FORMATS for end in ("", ".gz")]), None
    chosen = {split: patterns for split, patterns in declared.items() if split in splits or len(declared) == 1}
    if not chosen:
        raise InputError(f"{config.path} has no {' or '.join(splits)} split. It has: {', '.join(declared) or 'none'}.")
    # The hub client's `*` crosses folders already, and its `**/` would demand one.
    root = _download(config, commit, [glob.replace("**/", "*") for patterns in chosen.values() for glob in patterns])

    from datasets.data_files import DataFilesList

    try:
        found = {split: DataFilesList.from_patterns(patterns, str(root)) for split, patterns in chosen.items()}
    except FileNotFoundError as error:
        raise InputError(f"The card of {config.path} names a file that it does not hold: {error}") from None
    return root, {split: [Path(name) for name in names] for split, names in found.items()}


def _declared_patterns(card: Path, config: SourceConfig) -> dict[str, list[str]] | None:
    from datasets.data_files import sanitize_patterns
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCard

    subsets = MetadataConfigs.from_dataset_card_data(DatasetCard.load(card).data) if card.exists() else {}
    if not subsets and not config.subset:
        return None
    name = config.subset or MetadataConfigs(subsets).get_default_config_name()
    if name not in subsets:
        wrong = f"has no subset '{name}'" if name else "has several subsets; choose one with data.subset=NAME"
        raise InputError(f"{config.path} {wrong}. {suggest(name or '', subsets)}")
    if not subsets[name].get("data_files"):
        if len(subsets) > 1:
            raise InputError(f"{config.path} does not list the files of '{name}'. Download them and set data.path.")
        return None
    declared = {}
    for split, patterns in sanitize_patterns(subsets[name]["data_files"]).items():
        # The card is a stranger's file, and `datasets` would follow a URL or a path out of the snapshot.
        if outside := [glob for glob in patterns if ":" in glob or ".." in glob or glob.startswith("/")]:
            raise InputError(f"The card of {config.path} points outside the dataset: {outside[0]!r}.")
        if ours := split_named(split):
            declared[ours] = list(patterns)
    return declared


def _download(config: SourceConfig, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(str(config.path), repo_type="dataset", revision=revision, allow_patterns=patterns)
        )
    except (OSError, ValueError) as error:
        version = f" at revision {config.revision}" if config.revision else ""
        raise InputError(
            f"data.path={config.path} is not a file or folder here, and could not be fetched from the hub{version} "
            f"({type(error).__name__}: {str(error).strip().partition(chr(10))[0]}) "
            "Check the name and the connection, or set data.path to a local copy."
        ) from None
