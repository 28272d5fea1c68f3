"""Files of a commit, from the objects of the git clones in a folder.

Git runs in an empty repository that borrows the clones' objects. So no clone's configuration,
remotes, hooks or work tree take part, and a partial clone has nowhere to fetch from.
"""

import os
import posixpath
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.errors import DataError, SourceError
from llmperf.files import read_text

_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)
_LINK_MODE = "120000"
_MOST_LINKS = 40  # as Linux follows
# A list of a million files is about this long.
_MAX_LISTING_BYTES = 128 << 20


class NotCloned(SourceError):
    """Cloning or fetching would mend it."""


def _no_room(cause: OSError) -> DataError:
    return DataError(
        f"Cannot write a temporary file ({cause.strerror}): free some space, or set TMPDIR."
    )


def _objects_of(folder: Path) -> Path | None:
    git = folder / ".git"
    if git.is_file():  # of a submodule or a linked work tree
        git = folder / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
        if (git / "commondir").is_file():
            git /= os.fsdecode((git / "commondir").read_bytes()).strip()
    found = (own for own in (git, folder) if (own / "HEAD").is_file())
    return next((own / "objects" for own in found if (own / "objects").is_dir()), None)


def _clones_in(folder: Path, depth: int = 2) -> Iterator[tuple[Path, Path]]:
    """Each clone with its objects. Two levels reach `owner/name`."""
    with suppress(OSError, ValueError):
        if objects := _objects_of(folder):
            yield folder, objects.resolve()
        for child in sorted(folder.iterdir()) if depth else ():
            if child.name != ".git" and child.is_dir():
                yield from _clones_in(child, depth - 1)


class Clones:
    """A commit's name is a digest of its files, so it does not matter which clone has it."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._clones = dict(_clones_in(folder))
        for name in ("refs", "objects/info"):
            (scratch / name).mkdir(parents=True)
        (scratch / "HEAD").write_text("ref: refs/heads/none\n")
        borrowed = b"".join(os.fsencode(objects) + b"\n" for objects in self._clones.values())
        (scratch / "objects/info/alternates").write_bytes(borrowed)

    def _git(self, *words: str, limit_bytes: int) -> bytes | None:
        """Its output, cut just past the limit; None if it failed."""
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        with subprocess.Popen(
            ["git", f"--git-dir={self._scratch}", *words],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            assert process.stdout is not None
            output: bytes = process.stdout.read(limit_bytes + 1)
        return output if len(output) > limit_bytes or process.returncode == 0 else None

    def text(self, blob: str, name: str) -> str | None:
        """None if no clone has it."""
        if (data := self._git("cat-file", "blob", blob, limit_bytes=MAX_SOURCE_BYTES)) is None:
            return None
        copy = self._scratch / "blob"
        try:
            copy.write_bytes(data)
            return read_text(copy, MAX_SOURCE_BYTES, SourceError)
        except SourceError as error:
            raise SourceError(str(error).replace(str(copy), name)) from None
        except OSError as cause:
            raise _no_room(cause) from None

    def commit(self, repo: str, commit: str) -> "Commit":
        if not _REPOSITORY.fullmatch(repo):
            raise SourceError(f"repo is {repo[:60]!r}: write it as owner/name.")
        if not _COMMIT.fullmatch(commit := commit.lower()):
            raise SourceError(f"commit is {commit[:60]!r}: give its 7 to 40 hexadecimal digits.")
        listing = self._git(
            "ls-tree", "-rz", f"{commit}^{{commit}}", limit_bytes=_MAX_LISTING_BYTES
        )
        if listing is None:
            raise NotCloned(self._how_to_get(repo, commit))
        if len(listing) > _MAX_LISTING_BYTES:
            raise SourceError(f"{repo} has too many files to list: use a smaller repository.")
        return Commit(self, repo, commit, listing)

    def _how_to_get(self, repo: str, commit: str) -> str:
        name, url = repo.partition("/")[2].lower(), f"https://github.com/{repo}"
        for clone in self._clones:
            if clone.name.lower().removesuffix(".git").rpartition("+")[2] == name:
                return f"{clone} lacks a commit: run `git fetch {url} {commit}` in it."
        return f"No clone of {repo} was found: run `git clone {url}` in {self._folder}."


class Commit:
    def __init__(self, clones: Clones, repo: str, commit: str, listing: bytes) -> None:
        self._clones, self._repo, self.name = clones, repo, f"{repo} at {commit[:12]}"
        self._blobs: dict[str, str] = {}
        self._links: set[str] = set()
        for entry in filter(None, listing.decode(errors="replace").split("\0")):
            facts, _, path = entry.partition("\t")
            mode, kind, blob = facts.split()
            if kind == "blob":
                self._blobs[path] = blob
            if mode == _LINK_MODE:
                self._links.add(path)

    def find(self, folder: str, name: str) -> str | None:
        """A file's path with links followed; None if it does not lie in the commit."""
        path, links = "", 0
        ahead = posixpath.join(folder, name.replace("\\", "/")).split("/")
        if not ahead[0]:  # an absolute path
            return None
        while ahead:
            path = posixpath.normpath(posixpath.join(path, ahead.pop(0)))
            if path in self._links:
                target = self.text(path)
                if (links := links + 1) > _MOST_LINKS or target.startswith("/"):
                    return None
                path, ahead = posixpath.dirname(path), [*target.split("/"), *ahead]
        return path if path in self._blobs else None

    def text(self, path: str) -> str:
        """Of a path that `find` gave."""
        if (text := self._clones.text(self._blobs[path], f"{path} of {self.name}")) is None:
            raise NotCloned(
                f"The clone of {self._repo} lacks files: clone https://github.com/{self._repo} "
                "again, without --filter."
            )
        return text


@contextmanager
def clones_in(folder: Path) -> Iterator[Clones]:
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise DataError(f"--sources {folder} {problem}: name the folder that holds the git clones.")
    if not shutil.which("git"):
        raise DataError("These tables' sources are read with git, which was not found: install it.")
    with ExitStack() as stack:
        try:
            clones = Clones(folder, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        except OSError as cause:
            raise _no_room(cause) from None
        yield clones
