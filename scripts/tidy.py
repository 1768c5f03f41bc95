"""Runs clang-tidy on the sources of a finished build, except those that have passed as they are.

Usage: tidy.py BUILD [FOLDER], where the folder is the only one to check.

Most of clang-tidy's time goes on the headers, so it reads a target's sources in a folder as one.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(sys.argv[1]).resolve()
FOLDER = ROOT.joinpath(*sys.argv[2:])
BUILT = BUILD.joinpath(*sys.argv[2:])
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pteron"
PASSED = Path(os.environ.get("PTERON_CACHE", CACHE)) / "tidy"
CONFIG = ROOT / ".clang-tidy"
ONLY_FOR_GCC = {"-fno-reorder-blocks-and-partition"}
TIDY = Path(shutil.which("clang-tidy-22") or shutil.which("clang-tidy") or "clang-tidy").resolve()


def words_of(command: str) -> tuple[list[str], str, str]:
    """The flags, the object and the source of a command that ends in `-o OBJECT -c SOURCE`."""
    _, *flags, _, target, _, source = shlex.split(command)
    known = [flag for flag in flags if flag not in ONLY_FOR_GCC]
    return [*known, "-Wno-everything"], target, source


def dependencies() -> dict[str, list[str]]:
    """All that the compiler read for each object."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True)
    records = [record.splitlines() for record in listing.split("\n\n") if record.strip()]
    return {head.split(":")[0]: [line.strip() for line in rest] for head, *rest in records}


@cache
def digest_of(path: str) -> bytes:
    return hashlib.sha256((BUILD / path).read_bytes()).digest()


def built_from(header: str) -> str:
    return f"{Path(header).relative_to(BUILD)}.gch"


def precompile(flags: list[str]) -> tuple[str, str]:
    """The build's own precompiled headers are GCC's, so clang makes each of them again."""
    at = flags.index("-include")
    header = flags[at + 1]
    result = f"{Path(header).parent}/tidy.pch"
    command = [str(TIDY.with_name("clang++")), *flags[:at], *flags[at + 2 :], header]
    subprocess.run([*command, "-fpch-instantiate-templates", "-o", result], check=True)
    return header, result


def parts_of(source: str) -> list[str]:
    """Those that CMake has joined in it, or itself unless it is generated."""
    if not Path(source).is_relative_to(BUILD):
        return [source]
    parts = re.findall(r'^#include "(.*\.cc)"', Path(source).read_text(), re.MULTILINE)
    return [str(ROOT / part) for part in parts]


def unused_using(source: str) -> list[str]:
    """clang-tidy has this check, but only for the file that it is given."""
    code = re.sub(r"//.*", "", Path(source).read_text())
    return [
        f"{source}: the using-declaration of {name} is unused"
        for name in re.findall(r"^ *using [\w:]*::(\w+);", code, re.MULTILINE)
        if len(re.findall(rf"\b{name}\b", code)) == 1
    ]


def check(flags: list[str], marks: dict[str, Path]) -> bool:
    """Checks some sources together, and leaves their marks if they pass."""
    with NamedTemporaryFile("w", suffix=Path(next(iter(marks))).suffix) as joined:
        joined.writelines(f'#include "{source}"\n' for source in marks)
        joined.flush()
        command = [str(TIDY), "--quiet", f"--config-file={CONFIG}", joined.name, "--", *flags]
        done = subprocess.run(command, capture_output=True)
    faults = [fault for source in marks for fault in unused_using(source)]
    if done.returncode != 0:
        faults.append((done.stdout + done.stderr).decode(errors="replace"))
    if faults:
        print(*faults, sep="\n", flush=True)
        return False
    for mark in marks.values():
        mark.touch()
    return True


def main() -> int:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = [
        words_of(entry["command"])
        for entry in entries
        if Path(entry["file"]).is_relative_to(FOLDER) or Path(entry["file"]).is_relative_to(BUILT)
    ]
    read = dependencies()
    headers = dict(precompile(flags) for flags, target, _ in commands if target.endswith(".gch"))
    common = subprocess.check_output([TIDY, "--version"]) + CONFIG.read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)

    def mark_of(flags: list[str], target: str) -> Path:
        inputs = common + " ".join(flags).replace(str(ROOT), "").encode()
        # An object does not list what it has from a precompiled header.
        files = read[target] + [
            path for flag in flags if flag in headers for path in read[built_from(flag)]
        ]
        return PASSED / hashlib.sha256(inputs + b"".join(map(digest_of, files))).hexdigest()

    # A source that two targets have is checked once.
    sources = {
        part: (flags, target) for flags, target, whole in commands for part in parts_of(whole)
    }
    groups: dict[tuple[str, ...], dict[str, Path]] = defaultdict(dict)
    for source, (flags, target) in sources.items():
        if (mark := mark_of(flags, target)).exists():
            continue
        if "-include" in flags:
            at = flags.index("-include")
            flags = [*flags[:at], "-include-pch", headers[flags[at + 1]], *flags[at + 2 :]]
        # Highway has a source include itself again, once for each instruction set.
        alone = "HWY_TARGET_INCLUDE" in Path(source).read_text()
        place = source if alone else Path(source).parent
        groups[(f"{target.partition('.dir')[0]} {place}", *flags)][source] = mark

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda key: check(list(key[1:]), groups[key]), groups))
    failed = results.count(False)
    print(f"clang-tidy: {len(sources)} sources; {failed} of {len(groups)} new groups have faults")
    return 0 if sources and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
