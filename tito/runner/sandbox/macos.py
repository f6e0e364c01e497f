"""macOS: a profile for the system's `sandbox-exec`, in which the last rule that fits decides."""

from pathlib import Path

from tito.runner.sandbox.readable import Readable

BASE_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero"))"""
SYSTEM = (
    "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
    "/private/var/db/dyld", "/private/var/db/timezone", "/usr/share/icu",
    "/opt/homebrew/Cellar", "/usr/local/Cellar",
)  # fmt: skip
READ = "file-read* file-map-executable"


class Seatbelt:
    blocks_network = True

    def __init__(self, readable: Readable) -> None:
        self.readable = readable

    def confined(self, command: list[str], readable: list[Path], writable: list[Path]) -> list[str]:
        rules = [
            *((f"allow {READ}", path) for path in (*map(Path, SYSTEM), *self.readable.roots)),
            *((f"deny {READ}", path) for path in self.readable.hidden),
            *((f"allow {READ}", path) for path in readable),
            *((f"allow {READ} file-write*", path) for path in writable),
        ]
        # Paths go in as parameters, so that no name can be read as part of the profile.
        lines = [f'({rule} (subpath (param "P{n}")))' for n, (rule, _) in enumerate(rules)]
        paths = [part for n, (_, path) in enumerate(rules) for part in ("-D", f"P{n}={path}")]
        return ["/usr/bin/sandbox-exec", *paths, "-p", "\n".join([BASE_PROFILE, *lines]), *command]
