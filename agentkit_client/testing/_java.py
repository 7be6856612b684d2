"""Finding what the real server needs: a recent Java, and its jar."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agentkit_client.errors import AgentError

VERSION = "3.32.1"

_OLDEST_JAVA = 21
_ARTIFACT = f"org.conductoross:conductor-server:{VERSION}:jar:boot"
_JAR_NAME = f"conductor-server-{VERSION}-boot.jar"


class ServerStartError(AgentError):
    """A local Conductor cannot be started; the message says what is missing."""


def find_java() -> str:
    for java in _installed_javas():
        reply = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
        version = re.search(r'version "(\d+)', reply.stderr)
        if version and int(version[1]) >= _OLDEST_JAVA:
            return java
    raise ServerStartError(
        f"Conductor needs Java {_OLDEST_JAVA} or later. Install a JDK (such as `apt install "
        "openjdk-21-jre-headless` or `brew install openjdk`), or set JAVA_HOME to one"
    )


def find_jar() -> Path:
    if given := os.environ.get("CONDUCTOR_SERVER_JAR", "").strip():
        jar = Path(given).expanduser().resolve()
        if not jar.is_file():
            raise ServerStartError(f"CONDUCTOR_SERVER_JAR names {given}, which is not a file")
        return jar
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentkit-client"
    if not (cache / _JAR_NAME).is_file():
        _download_into(cache)
    return cache / _JAR_NAME


def _installed_javas() -> Iterator[str]:
    """The `java` on PATH is often an old one, with a newer JDK installed beside it."""
    homes = [
        *Path("/usr/lib/jvm").glob("*"),
        *Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"),
    ]
    folders = [f"{os.environ.get('JAVA_HOME')}/bin", None, *(home / "bin" for home in homes)]
    return filter(None, (shutil.which("java", path=folder) for folder in folders))


def _download_into(cache: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise ServerStartError(
            "Fetching Conductor needs Maven. Install it (such as `apt install maven` or `brew "
            f"install maven`), or set CONDUCTOR_SERVER_JAR to a copy of {_JAR_NAME}"
        )
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as partial:  # so a cut download is never used
        command = [maven, "-q", "-B", "dependency:copy", f"-Dartifact={_ARTIFACT}"]
        command.append(f"-DoutputDirectory={partial}")
        reply = subprocess.run(command, cwd=partial, capture_output=True, text=True, check=False)
        if reply.returncode:
            raise ServerStartError(f"Maven could not fetch {_ARTIFACT}:\n{reply.stdout[-2000:]}")
        (Path(partial) / _JAR_NAME).replace(cache / _JAR_NAME)
