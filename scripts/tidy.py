"""Runs clang-tidy on the sources of a finished build, except those that have passed as they are.

Usage: tidy.py BUILD [FOLDER], where the folder is the only one to check.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(sys.argv[1]).resolve()
FOLDER = ROOT.joinpath(*sys.argv[2:])
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pteron"
PASSED = Path(os.environ.get("PTERON_CACHE", CACHE)) / "tidy"
TIDY = Path(shutil.which("clang-tidy-22") or shutil.which("clang-tidy") or "clang-tidy").resolve()


def words_of(command: str) -> tuple[list[str], str, str]:
    """The flags, the object and the source of a command that ends in `-o OBJECT -c SOURCE`."""
    _, *flags, _, target, _, source = shlex.split(command)
    return [*flags, "-Wno-everything"], target, source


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


def main() -> int:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = [
        words_of(entry["command"])
        for entry in entries
        if Path(entry["file"]).is_relative_to(FOLDER)
    ]
    read = dependencies()
    headers = dict(precompile(flags) for flags, target, _ in commands if target.endswith(".gch"))
    common = subprocess.check_output([TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)

    def check(flags: list[str], target: str, source: str) -> bool:
        inputs = common + " ".join(flags).replace(str(ROOT), "").encode()
        # An object does not list what it has from a precompiled header.
        files = read[target] + [
            path for flag in flags if flag in headers for path in read[built_from(flag)]
        ]
        mark = PASSED / hashlib.sha256(inputs + b"".join(map(digest_of, files))).hexdigest()
        if mark.exists():
            return True
        if "-include" in flags:
            at = flags.index("-include")
            flags[at : at + 2] = ["-include-pch", headers[flags[at + 1]]]
        done = subprocess.run([TIDY, "--quiet", source, "--", *flags], capture_output=True)
        if done.returncode == 0:
            mark.touch()
        else:
            print((done.stdout + done.stderr).decode(errors="replace"), flush=True)
        return done.returncode == 0

    # A source that two targets have is checked once.
    sources = {each[2]: each for each in commands if not Path(each[2]).is_relative_to(BUILD)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda each: check(*each), sources.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
