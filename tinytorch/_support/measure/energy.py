"""The processor's own counters of energy, which Linux calls RAPL, and mostly shows only to root."""

import os
from pathlib import Path

POWERCAP = Path("/sys/class/powercap")


def counters() -> list[Path]:
    """One for each package that we may read. Their parts, and the platform's, would count twice."""
    zones = (zone for zone in sorted(POWERCAP.glob("intel-rapl:*")) if zone.name.count(":") == 1)
    packages = [zone for zone in zones if (zone / "name").read_text().startswith("package")]
    return packages if all(os.access(zone / "energy_uj", os.R_OK) for zone in packages) else []


def read(counter: Path) -> tuple[int, int]:
    """Microjoules so far, and the count at which they start again from 0."""
    return int((counter / "energy_uj").read_text()), int(
        (counter / "max_energy_range_uj").read_text()
    )
