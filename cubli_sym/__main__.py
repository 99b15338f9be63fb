"""``python -m cubli_sym`` is ``cubli-sym``."""

import sys

from cubli_sym._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
