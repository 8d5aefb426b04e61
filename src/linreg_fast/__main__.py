"""``python -m linreg_fast`` is the ``linreg-fast`` command."""

import sys

from linreg_fast._cli import main

if __name__ == "__main__":
    sys.exit(main())
