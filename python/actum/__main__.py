"""The ``actum`` command."""

import signal
import sys

from . import _actum


def main() -> int:
    # Python's own handler only sets a flag, which native code would never look at.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _actum.run(["actum", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
