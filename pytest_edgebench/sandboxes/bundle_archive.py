"""An agent's bundle as a tar archive, for the back ends that have to copy it."""

from __future__ import annotations

import tarfile
from pathlib import Path


def add_bundle(archive: tarfile.TarFile, folder: Path) -> None:
    """What lies in `folder`, owned by root and open to whichever user the image has."""
    for entry in sorted(folder.iterdir()):
        archive.add(entry, entry.name, filter=_readable_by_all)


def _readable_by_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry
