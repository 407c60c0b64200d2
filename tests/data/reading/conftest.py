import pytest

from semdyn.data.reading import Options, read_table


@pytest.fixture
def read(tmp_path):
    """Read a table from a file of the given text or bytes."""

    def read(content, file="t.csv", /, **keys):
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(file, Options(**keys), folder=tmp_path)

    return read
