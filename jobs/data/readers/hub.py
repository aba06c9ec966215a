"""Streams datasets from the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.locations import HUB_PREFIX, LOCAL_COPY_HINT, Location
from lrmt.jobs.core.private_api import datasets_without_torch
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.delimited import read_delimited
from lrmt.jobs.data.readers.records import rows_from_records
from lrmt.jobs.data.readers.streams import Fetcher, File
from lrmt.jobs.recipes.corpora import Corpus


def is_on_hub(corpus: Corpus) -> bool:
    """Returns whether the corpus is a dataset given as `hub:owner/name`."""
    return corpus.locations[0].startswith(HUB_PREFIX)


def pin_revision(corpus: Corpus) -> Corpus:
    """Returns the same corpus at a fixed commit, so that the run reads what was checked."""
    from huggingface_hub import HfApi

    with _explaining_hub_errors(corpus):
        commit = HfApi().dataset_info(_dataset_id(corpus), revision=corpus.revision, timeout=30).sha
    return corpus.model_copy(update={"revision": commit})


def read_hub(corpus: Corpus, spec: ColumnSpec, fetcher: Fetcher) -> Iterator[Row]:
    """Yields the rows of the corpus's split, downloading only as much as is read."""
    import datasets

    datasets.disable_progress_bars()
    with _explaining_hub_errors(corpus):
        builder, locations = _open_split(corpus)
        if builder.name == "csv":
            # The library's CSV parser would turn the sentences "NA" and "007" into nothing and 7.
            for location in locations:
                yield from read_delimited(File(Location(location), corpus.encoding, fetcher), spec)
            return
        builder.config.decode_num_threads = 0  # Otherwise it would start to decode any sound or pictures.
        with datasets_without_torch():
            records = builder.as_streaming_dataset(corpus.split)
        if spec.holds_audio:
            records.info.features = None  # With features, the library would need torchcodec for the sound.
        yield from rows_from_records(enumerate(records, 1), spec, _dataset_id(corpus), "record")


def hub_data_files(corpus: Corpus) -> list[str]:
    """Returns the files that hold the rows of the corpus's split, as hf:// paths."""
    with _explaining_hub_errors(corpus):
        _, locations = _open_split(corpus)
    return locations


def hub_folder_files(corpus: Corpus, folder: str) -> list[str]:
    """Returns what a folder of the dataset's repository holds, as hf:// paths."""
    from huggingface_hub import HfApi

    dataset = _dataset_id(corpus)
    commit = pin_revision(corpus).revision  # Decoded sound is cached under these paths, so they name the commit.
    with _explaining_hub_errors(corpus):
        listed = HfApi().list_repo_tree(dataset, folder.strip("/"), revision=commit, repo_type="dataset")
        return [f"hf://datasets/{dataset}@{commit}/{each.path}" for each in listed]


def _dataset_id(corpus: Corpus) -> str:
    return corpus.locations[0].removeprefix(HUB_PREFIX)


def _open_split(corpus: Corpus) -> tuple[Any, list[str]]:
    """Returns the library's builder of the dataset, and the files of the corpus's split."""
    import datasets

    dataset = _dataset_id(corpus)
    builder = datasets.load_dataset_builder(dataset, corpus.config, revision=corpus.revision)
    by_split = {str(split): paths for split, paths in builder.config.data_files.items()}
    if corpus.split not in by_split:
        raise InputError(f"the dataset {dataset} has no split '{corpus.split}'. {suggest(corpus.split, by_split)}")
    return builder, list(by_split[corpus.split])


@contextmanager
def _explaining_hub_errors(corpus: Corpus) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The errors of the hub's client, its HTTP library and datasets share no base class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"cannot read the dataset {_dataset_id(corpus)} from the hub: {cause}\n{LOCAL_COPY_HINT}"
        ) from None
