"""Holds every #include to the table of folders in docs/architecture.md."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[1]
# These may include anything, and nothing may include them.
OUTSIDE = ("tests/", "benchmarks/", "examples/", "cmake/")
EVERYWHERE = {"include/pteron", "base"}


def within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def read_order(page: str) -> dict[str, set[str]]:
    """For each row, the rows above it within the folders that it names, and all that those use."""
    order: dict[str, set[str]] = {}
    for folder, uses in re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", page, re.MULTILINE):
        allowed = EVERYWHERE & set(order)
        for name in re.findall(r"`([\w/]+)`", uses):
            above = {row for row in order if within(row, name)}
            if not above:
                sys.exit(f"docs/architecture.md: {folder} uses {name}, which is not above it")
            allowed |= above.union(*(order[row] for row in above))
        order[folder] = allowed
    return order


def faults(order: dict[str, set[str]], sources: dict[str, str]) -> Iterator[str]:
    def row_of(path: str) -> str:
        return max((row for row in order if within(path, row)), key=len, default="")

    for path, text in sources.items():
        own = row_of(path)
        if not own:
            yield f"{path}: its folder is not in the table"
            continue
        for quote, name in re.findall(r'^\s*#\s*include\s*(["<])(.*)[">]', text, re.MULTILINE):
            header = f"include/{name}" if name.startswith("pteron/") else name
            row = row_of(header)
            is_ours = row or header.startswith(OUTSIDE)
            if ".." in name or (is_ours and row != own and row not in order[own]):
                yield f"{path}: {own} may not include {name}"
            elif quote == '"' and not is_ours and not name.startswith("absl/"):
                yield f"{path}: {name} is not named from the root"


def main() -> int:
    listed = subprocess.check_output(["git", "ls-files", "*.h", "*.cc"], cwd=ROOT, text=True)
    paths = [path for path in listed.splitlines() if not path.startswith(OUTSIDE)]
    order = read_order((ROOT / "docs/architecture.md").read_text())
    found = list(faults(order, {path: (ROOT / path).read_text() for path in paths}))
    print(*found, f"includes: {len(found)} faults in {len(paths)} files", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
