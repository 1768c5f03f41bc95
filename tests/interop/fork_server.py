"""Runs commands through pteron_fork_server, for the tests that have thousands of short ones."""

import os
import subprocess
import tempfile
from pathlib import Path


class ForkServer:
    """Commands get the folder and the environment of the time when it started."""

    def __init__(self, program, seconds, prefix=()):
        self.folder = tempfile.TemporaryDirectory()
        server = [*prefix, program.with_name("pteron_fork_server"), str(seconds)]
        self.process = subprocess.Popen(server, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()
        self.folder.cleanup()

    def run(self, command):
        streams = [Path(self.folder.name) / name for name in ["output", "error"]]
        words = [os.fsencode(word) + b"\0" for word in [*streams, *command]]
        self.process.stdin.write(b"%d\n" % len(words) + b"".join(words))
        self.process.stdin.flush()
        status = int(self.process.stdout.readline())
        texts = [stream.read_text(errors="replace") for stream in streams]
        # A file system writes a file out at once if it was emptied and filled again.
        for stream in streams:
            stream.unlink()
        return subprocess.CompletedProcess(command, status, *texts)
