from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest
from samples import build_catalogue

from dayzero import InputError
from dayzero.errors import NotFoundError
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings

TIME = datetime(9999, 12, 31, tzinfo=UTC)
LOG = pa.table(
    {
        "user_id": ["a/1", "a/1", "b", None],
        "item_id": ["f1", "f2", "f1", "f3"],
        "event": ["add to cart", "purchase", "purchase", "view"],
        "timestamp": [TIME] * 4,
    }
)


def write_like_spark(directory, partitions=None):
    pyarrow.parquet.write_to_dataset(
        LOG,
        directory,
        partitions,
        basename_template="part-0000{i}-c000.snappy.parquet",
        max_rows_per_file=2,
        row_group_size=2,
        use_deprecated_int96_timestamps=True,
    )
    for name in ("_SUCCESS", "._SUCCESS.crc", ".part-00000-c000.snappy.parquet.crc"):
        (directory / name).touch()
    return directory


@pytest.mark.parametrize("partitions", [None, ["event"], ["event", "user_id"]])
@pytest.mark.parametrize("name", ["events", "events.parquet"])
def test_a_directory_of_parts_is_one_table(tmp_path, name, partitions):
    expected = read_ratings(LOG, build_catalogue()).table
    assert expected["timestamp"].tolist() == [TIME.timestamp()] * 3
    for source in (write_like_spark(tmp_path / name, partitions), tmp_path):
        assert read_ratings(source, build_catalogue()).table.equals(expected)


def test_named_files_are_separate_tables(tmp_path):
    pyarrow.parquet.write_table(pa.table({"title": ["Heat"]}), tmp_path / "movies.parquet")
    assert read_catalogue(tmp_path).titles == ["Heat"]
    with pytest.raises(NotFoundError, match="holds no file named ratings"):
        read_ratings(tmp_path, build_catalogue())
    pyarrow.parquet.write_table(LOG, tmp_path / "ratings.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_ratings(tmp_path, build_catalogue()).table["item_id"].tolist() == ["f1", "f2", "f1"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("part-00009.parquet", "does not have the same columns"),
        ("_delta_log/0.checkpoint.parquet", "is a Delta table"),
        ("_temporary/0/part-00009.parquet", "is incomplete"),
    ],
)
def test_a_directory_that_would_be_misread_is_refused(tmp_path, extra, message):
    (write_like_spark(tmp_path) / extra).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(LOG.drop_columns("event"), tmp_path / extra)
    with pytest.raises(InputError, match=message):
        read_ratings(tmp_path, build_catalogue())
