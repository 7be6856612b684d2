"""Finding what the real server needs: a recent Java, and its jar."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agentkit_client.errors import AgentError

DEFAULT_VERSION = "3.32.3"

_OLDEST_JAVA = 21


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


def find_jar(version: str | None = None) -> Path:
    """The jar of the release asked for, else the one that the environment names."""
    if not version and (given := os.environ.get("CONDUCTOR_SERVER_JAR", "").strip()):
        jar = Path(given).expanduser().resolve()
        if not jar.is_file():
            raise ServerStartError(f"CONDUCTOR_SERVER_JAR names {given}, which is not a file")
        return jar
    version = version or os.environ.get("CONDUCTOR_SERVER_VERSION", "").strip() or DEFAULT_VERSION
    version = version.strip().removeprefix("v")
    if not re.fullmatch(r"\d[\w.-]*", version):
        raise ServerStartError(f"a Conductor release looks like {DEFAULT_VERSION}, not {version!r}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentkit-client"
    jar = cache / f"conductor-server-{version}-boot.jar"
    if not jar.is_file():
        _download(f"org.conductoross:conductor-server:{version}:jar:boot", jar)
    return jar


def _installed_javas() -> Iterator[str]:
    """The `java` on PATH is often an old one, with a newer JDK installed beside it."""
    homes = [
        *Path("/usr/lib/jvm").glob("*"),
        *Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home"),
    ]
    folders = [f"{os.environ.get('JAVA_HOME')}/bin", None, *(home / "bin" for home in homes)]
    return filter(None, (shutil.which("java", path=folder) for folder in folders))


def _download(artifact: str, jar: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise ServerStartError(
            "Fetching Conductor needs Maven. Install it (such as `apt install maven` or `brew "
            f"install maven`), or set CONDUCTOR_SERVER_JAR to a copy of {jar.name}"
        )
    jar.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jar.parent) as partial:  # a cut download is never used
        command = [maven, "-q", "-B", "dependency:copy", f"-Dartifact={artifact}"]
        command.append(f"-DoutputDirectory={partial}")
        reply = subprocess.run(command, cwd=partial, capture_output=True, text=True, check=False)
        if reply.returncode:
            raise ServerStartError(f"Maven could not fetch {artifact}:\n{reply.stdout[-2000:]}")
        (Path(partial) / jar.name).replace(jar)
