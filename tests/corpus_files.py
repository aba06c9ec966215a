"""Writing small corpora and reading them back. The sentences in the tests that use this are model-written."""

from lrmt import api


def write(folder, files):
    """Writes text or bytes under each name, and returns the paths."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [str(folder / name) for name in files]


def read(folder, files, columns=None, **options):
    return list(api.read_pairs(write(folder, files), columns, **options))


def saved_again(text):
    """The same text as Windows and editors save it."""
    windows = text.replace("\n", "\r\n")
    return [text.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16"), text.rstrip().encode()]
