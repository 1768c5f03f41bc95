"""The `pteron` program."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own choices would make Ctrl-C wait for the command, and a closed pipe an error.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
