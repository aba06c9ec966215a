"""Datasets on the Hugging Face hub, streamed."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.locations import HUB_PREFIX, LOCAL_COPY_HINT, Location
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.records import rows_from_records
from lrmt.jobs.data.readers.streams import Fetcher, File
from lrmt.jobs.data.readers.tables import read_table
from lrmt.jobs.recipes.corpora import Corpus


def is_on_hub(corpus: Corpus) -> bool:
    return corpus.locations[0].startswith(HUB_PREFIX)


def pin_revision(corpus: Corpus) -> Corpus:
    """The same corpus at a fixed commit, so that the run reads what was checked."""
    from huggingface_hub import HfApi

    with reaching(corpus) as dataset:
        commit = HfApi().dataset_info(dataset, revision=corpus.revision, timeout=30).sha
    return corpus.model_copy(update={"revision": commit})


def read_hub(corpus: Corpus, wanted: ColumnSpec, fetcher: Fetcher) -> Iterator[Row]:
    import datasets

    datasets.disable_progress_bars()
    with reaching(corpus) as dataset:
        builder = datasets.load_dataset_builder(dataset, corpus.config, revision=corpus.revision)
        files = {str(split): paths for split, paths in builder.config.data_files.items()}
        if corpus.split not in files:
            raise InputError(f"the dataset {dataset} has no split '{corpus.split}'. {suggest(corpus.split, files)}")
        if builder.name == "csv":
            # The library's CSV parser would turn the sentences "NA" and "007" into nothing and 7.
            for location in files[corpus.split]:
                yield from read_table(File(Location(location), corpus.encoding, fetcher), wanted)
        else:
            builder.config.decode_num_threads = 0  # else it would start decoding any sound or pictures
            # The library would import torch, only to share a counter with data loaders that we do not use.
            with mock.patch.object(datasets.config, "TORCH_AVAILABLE", False):
                records = builder.as_streaming_dataset(corpus.split)
            if wanted.holds_audio:
                records.info.features = None  # to encode or decode sound, the library would want torchcodec
            yield from rows_from_records(enumerate(records, 1), wanted, f"{dataset}, record")


def hub_files(corpus: Corpus, folder: str) -> list[str]:
    """As hf:// paths."""
    from huggingface_hub import HfApi

    commit = pin_revision(corpus).revision  # what is decoded is cached under these paths
    with reaching(corpus) as dataset:
        listed = HfApi().list_repo_tree(dataset, folder.strip("/"), revision=commit, repo_type="dataset")
        return [f"hf://datasets/{dataset}@{commit}/{each.path}" for each in listed]


@contextmanager
def reaching(corpus: Corpus) -> Iterator[str]:
    dataset = corpus.locations[0].removeprefix(HUB_PREFIX)
    try:
        yield dataset
    except InputError:
        raise
    except Exception as error:  # the hub's client, its HTTP library and datasets share no base class
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"cannot read the dataset {dataset} from the hub: {cause}\n{LOCAL_COPY_HINT}") from None
