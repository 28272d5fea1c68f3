"""A data set as one small Parquet file, without its raw samples, as `datasets/cpu` is."""

import argparse
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from llmperf.data.inventory import files_of
from llmperf.data.rows import SCHEMA
from llmperf.device_profile import FILE
from llmperf.files import replacing

# Of a row group; a source is stored once in each.
GROUP_ROWS = 8192

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    rows = pa.concat_tables(map(pq.read_table, files_of(options.dataset)))
    position, field = SCHEMA.get_field_index("samples_ns"), SCHEMA.field("samples_ns")
    rows = rows.set_column(position, field, pa.nulls(len(rows), field.type))
    with replacing(path := options.out / "part-00000.parquet") as scratch:
        pq.write_table(
            rows,
            scratch,
            GROUP_ROWS,
            compression="zstd",
            compression_level=19,
            use_dictionary=[name for name in SCHEMA.names if name not in ("id", "args", "seed")],
            dictionary_pagesize_limit=1 << 24,
            write_statistics=False,
        )
    shutil.copy(options.dataset / FILE, options.out)
    print(f"{len(rows)} rows in {path}, {path.stat().st_size / 1e6:.2f} MB")
