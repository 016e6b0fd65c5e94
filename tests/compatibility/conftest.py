import gzip
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def release_directory(version, data_directory):
    """The frozen directory of the release `version`. Its database is installed in the data directory."""
    directory = Path(__file__).with_name(version)
    (data_directory / "turnscope.db").write_bytes(gzip.decompress((directory / "turnscope.db.gz").read_bytes()))
    return directory
