"""Installs the conda-forge packages that a file lists, without their dependencies, where there is no micromamba."""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, Platform, install


async def main(listing: str, prefix: str) -> None:
    records = []
    for spec in Path(listing).read_text().split():
        found = await Gateway().query(["conda-forge"], [Platform.current(), "noarch"], [spec], recursive=False)
        builds = [record for platform in found for record in platform]
        if not builds:
            sys.exit(f"conda-forge has no {spec} for {Platform.current()}")
        records.append(max(builds, key=lambda record: record.build_number))
    await install(records, prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
