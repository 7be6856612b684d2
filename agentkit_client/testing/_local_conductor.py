"""The real server, on this machine."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

import anyio
import anyio.to_thread
from anyio.abc import Process

from agentkit_client._conductor.client import AgentClient
from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import AgentError
from agentkit_client.models._providers import PROVIDERS
from agentkit_client.testing._java import ServerStartError, find_jar, find_java
from agentkit_client.testing._loopback import HOST
from agentkit_client.testing._script import Step
from agentkit_client.testing._scripted_model import ScriptedModel, as_model

_JVM_OPTIONS = ("-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")  # for a quick start
_SETTINGS = {
    "agentspan.skills.enabled": "true",
    "conductor.workflow-message-queue.enabled": "true",
    # A model call holds a thread. With the default of two a core, a few slow ones stop every run.
    "conductor.app.systemTaskWorkerThreadCount": "100",
    # The server's own file, with shorter locks. `transaction_mode=IMMEDIATE` would not do: a delete
    # opens one transaction inside another, and the server would wait for itself.
    "spring.datasource.url": "jdbc:sqlite:c123.db"
    "?busy_timeout=15000&journal_mode=WAL&synchronous=NORMAL",
}
_NO_CLOUD_LOOKUPS = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
# A cold or busy server can need more than its default of 4 s for a script, which fails the run.
_PATIENT_SCRIPTS = {"CONDUCTOR_SCRIPT_MAX_EXECUTION_SECONDS": "60"}
_HARMLESS = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TEMP", "SYSTEMROOT")
PROVIDER_VARIABLES = sorted({name for row in PROVIDERS.values() for name in (row.key, row.address)})


def server_providers(model_url: str) -> dict[str, str]:
    """The variables that send the server's own model calls to a scripted model.

    It gets no other key, since some of its clients take no address and would call the provider.
    """
    origin = model_url.removesuffix("/v1")
    keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "XAI_API_KEY"), "scripted")
    return keys | {
        "OPENAI_BASE_URL": model_url,
        "ANTHROPIC_BASE_URL": origin,
        "GROK_BASE_URL": origin,
        "OLLAMA_BASE_URL": origin,  # else the server's provider check dials localhost:11434
    }


class LocalConductor:
    """Runs Conductor on 127.0.0.1 during an `async with` block. Starting takes about 30 s.

    It needs Java 21 or later. The jar is `CONDUCTOR_SERVER_JAR`, or else is fetched once with
    Maven (458 MB) into `~/.cache/agentkit-client`.

    Args:
        model: A `ScriptedModel` or a script, which then answers for every `provider/name` model;
            the server sees none of this process's keys. Without one, it sees them all. Either
            way, it hands the providers' keys and addresses to workers as secrets.
        version: The Conductor release. By default it is `CONDUCTOR_SERVER_VERSION`, or 3.32.3.
            A release given here also wins over `CONDUCTOR_SERVER_JAR`.
        port: A free one by default.
        data_dir: Keeps the database and `conductor.log`. By default they are deleted on exit.
        env: More variables for the server; `CONDUCTOR_SECRET_<NAME>` defines a secret.
        settings: The server's Spring properties, such as `spring.datasource.url`. Here and in
            `env`, `None` leaves out one that this class would set.
        startup_timeout: Seconds that a start may take, not counting the download.

    Raises:
        ServerStartError: Java or Maven is missing, the port is taken, or the server exits.
    """

    def __init__(
        self,
        model: ScriptedModel | Iterable[Step] | None = None,
        *,
        version: str | None = None,
        port: int = 0,
        data_dir: str | os.PathLike[str] | None = None,
        env: Mapping[str, str | None] | None = None,
        settings: Mapping[str, str | None] | None = None,
        startup_timeout: float = 300.0,
    ) -> None:
        self._model = None if model is None else as_model(model)
        self._version = version
        self._port = port
        self._data_dir = None if data_dir is None else Path(data_dir).absolute()
        self._env = dict(env or {})
        self._settings = _given({**_SETTINGS, **(settings or {})})
        self._startup_timeout = startup_timeout
        self._process: Process | None = None
        self._resources = contextlib.AsyncExitStack()

    @property
    def url(self) -> str:
        """The address to give to `AgentRuntime`."""
        return f"http://{HOST}:{self._port}/api"

    @property
    def model(self) -> ScriptedModel:
        """The scripted model."""
        if self._model is None:
            raise AttributeError("this LocalConductor was given no scripted model")
        return self._model

    async def __aenter__(self) -> Self:
        java = await anyio.to_thread.run_sync(find_java)
        jar = await anyio.to_thread.run_sync(find_jar, self._version)
        self._command = [java, *_JVM_OPTIONS, "-jar", str(jar)]
        async with contextlib.AsyncExitStack() as resources:
            if self._model is not None:
                await resources.enter_async_context(self._model)
            self._folder = Path(
                self._data_dir or resources.enter_context(tempfile.TemporaryDirectory())
            )
            resources.push_async_callback(self._kill)
            await self._launch()
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._resources.aclose()

    async def restart(self) -> None:
        """Kill the server as a crash would, and start it again on the same port and data."""
        await self._kill()
        await self._launch()

    async def _launch(self) -> None:
        try:
            with socket.create_server((HOST, self._port)) as probe:
                self._port = probe.getsockname()[1]
        except OSError as error:
            raise ServerStartError(f"cannot listen on port {self._port}: {error}") from error
        address = [f"--server.address={HOST}", f"--server.port={self._port}"]
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        self._folder.mkdir(parents=True, exist_ok=True)
        # By default it is in the home folder. The server adds names to it with no separator.
        storage = f"--conductor.file-storage.parentDir={self._folder / 'files'}/"
        log = self._folder / "conductor.log"
        with log.open("ab") as output:
            process = self._process = await anyio.open_process(
                [*self._command, *address, storage, *settings],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env=self._environment(),
            )
        with anyio.move_on_after(self._startup_timeout):
            while process.returncode is None:
                if await self._answers():
                    return
                await anyio.sleep(0.25)
        last_lines = log.read_text(errors="replace")[-2000:]
        raise ServerStartError(f"Conductor did not come up. Its log ends:\n{last_lines}")

    def _environment(self) -> dict[str, str]:
        inherited, providers = dict(os.environ), {**os.environ, **self._env}
        if self._model is not None:
            inherited = {name: inherited[name] for name in _HARMLESS if name in inherited}
            inherited |= server_providers(self._model.url)
            providers = {**self._model.secrets, **self._env}
        secrets = {f"CONDUCTOR_SECRET_{name}": providers.get(name) for name in PROVIDER_VARIABLES}
        return _given(
            {**secrets, **_PATIENT_SCRIPTS, **inherited, **_NO_CLOUD_LOOKUPS, **self._env}
        )

    async def _answers(self) -> bool:
        options = HttpOptions(retries=0)
        async with AgentClient(self.url, auth_key="", auth_secret="", http=options) as client:
            try:
                await client.list_agents()
            except AgentError:
                return False
        return True

    async def _kill(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with anyio.CancelScope(shield=True):
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.aclose()


def _given(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value is not None}
