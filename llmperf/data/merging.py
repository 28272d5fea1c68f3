"""Join data sets of one device, such as a collection's shards."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from llmperf.data.collection import NOT_RUN
from llmperf.data.inventory import files_of
from llmperf.data.rows import SCHEMA, Row
from llmperf.data.split import state_splits, stated_splits
from llmperf.data.store import SUPERSEDED, Store, device_of, parts, stream_part
from llmperf.data.stretches import DISCARDED, REFERENCE
from llmperf.device_profile import Profile
from llmperf.devices import Device
from llmperf.errors import DataError, first_line
from llmperf.files import replacing
from llmperf.harness.outcome import Status
from llmperf.harness.plan import FILE


def shards_in(folders: Sequence[Path], out: Path) -> list[Path]:
    """Those of the folders, and of their subfolders, that hold rows."""
    found = []
    for folder in folders:
        holding = [own for own in (folder, *sorted(folder.glob("[!.]*"))) if parts(own)]
        if not (holding or folder.is_file() or (folder / FILE).exists()):  # a shard may be empty
            raise DataError(f"There is no data set at {folder}: name a folder that collect wrote.")
        found += [folder] if folder.is_file() else holding
    if others := [own for own in dict.fromkeys(found) if own.resolve() != out.resolve()]:
        return others
    raise DataError(f"There is nothing to add to {out} but its own rows: name other data sets.")


def _rows(folder: Path, columns: Sequence[str]) -> Iterator[Row]:
    return (row for part in files_of(folder) for row in stream_part(part, columns, SCHEMA.names))


def _sole_device(folders: Sequence[Path], store: Store) -> Device | None:
    found = [(store.folder, device) for device in store.devices]
    for folder in folders:
        infos = {row["device_info"] for row in _rows(folder, ["device_info"])}
        found += [(folder, device_of(info)) for info in sorted(infos, key=str)]
    for folder, device in found:
        if device.identity != found[0][1].identity:
            raise DataError(
                f"{found[0][0]} holds times of {found[0][1]}, and {folder} of {device}. They are "
                "not comparable: merge each device's shards into a folder of its own."
            )
    return found[0][1] if found else None


def _worth(status: str) -> int:
    return 2 if status == Status.OK else status not in NOT_RUN


def _outdated(folder: Path) -> set[str]:
    """Rows that it has set aside, and that an earlier merge may have taken from it."""
    ids = {row["id"] for part in parts(folder / SUPERSEDED) for row in stream_part(part, ["id"])}
    return ids.difference(row["id"] for row in _rows(folder, ["id"])) if ids else ids


def _copy_asides(folder: Path, out: Path) -> None:
    """Named by content, so that a second merge adds nothing."""
    for aside in (REFERENCE, DISCARDED):
        for part in parts(folder / aside):
            content = part.read_bytes()
            name = f"{hashlib.sha256(content).hexdigest()[:16]}.parquet"
            with replacing(out / aside / name) as scratch:
                scratch.write_bytes(content)


def merge(folders: Sequence[Path], out: Path) -> dict[str, int]:
    """Of two rows of one launch a timed one is kept, and else the first. The caller locks `out`."""
    store, counts = Store(out), {"added": 0, "already_there": 0}
    device = _sole_device(folders, store)
    outdated = {row_id for folder in folders for row_id in _outdated(folder)}
    counts["superseded"] = store.set_aside(outdated & store.rows.keys())
    try:
        for folder in folders:
            for row in _rows(folder, SCHEMA.names):
                if row["id"] in outdated:
                    continue
                stored = store.rows.get(row["id"])
                is_new = not stored or _worth(row["status"]) > _worth(stored.status)
                counts["added" if is_new else "already_there"] += 1
                if is_new:
                    store.add(row)
            _copy_asides(folder, out)
            state_splits(out, stated_splits(folder) | stated_splits(out))
            if device and not Profile.read(out, device) and (own := Profile.read(folder, device)):
                own.write(out)
        store.flush()
    except (pa.ArrowException, ValueError) as cause:
        raise DataError(
            f"A row of {folder} is damaged ({first_line(cause)}): remove it, or collect again."
        ) from None
    return counts | {"rows": len(store.rows)}
