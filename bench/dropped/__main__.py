"""Count the requests that fail behind Traefik while a service is changed.

    tests/support/loopback-only python -m bench.dropped [--nomad CONFIG]

Traefik must be on PATH.
"""

import argparse
import tempfile
from pathlib import Path

from bench.dev_agent import add_nomad_option, products, require_only_loopback
from bench.dropped.changes import CHANGES, NOT_IN_NOMAD, running_shop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_nomad_option(parser)
    nomad_config = parser.parse_args().nomad
    require_only_loopback("Traefik")
    for name, config in products(nomad_config).items():
        with (
            tempfile.TemporaryDirectory(prefix="steppe-bench-") as folder,
            running_shop(Path(folder), config) as shop,
        ):
            for change in CHANGES:
                if not (config and change in NOT_IN_NOMAD):
                    failed, sent = shop.measure(change)
                    print(f"{name}: {change.__name__}: {failed} of {sent} failed", flush=True)


if __name__ == "__main__":
    main()
