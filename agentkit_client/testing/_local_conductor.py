"""The real server, on this machine."""

import contextlib
import os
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
from agentkit_client.relay import Relay
from agentkit_client.testing import _loopback
from agentkit_client.testing._java import ServerStartError, find_jar, find_java
from agentkit_client.testing._script import Step
from agentkit_client.testing._scripted_model import ScriptedModel, as_model
from agentkit_client.wire._relay import PUBLIC_ADDRESSES

_JVM_OPTIONS = ("-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")  # for a quick start
_SETTINGS = {
    "agentspan.skills.enabled": "true",
    "conductor.workflow-message-queue.enabled": "true",
    # A model call holds a thread. With the default of two a core, a few slow ones stop every run.
    "conductor.app.systemTaskWorkerThreadCount": "100",
    # The server's own file. Unless a transaction takes the lock at its start, runs fail under load.
    "spring.datasource.url": "jdbc:sqlite:c123.db"
    "?busy_timeout=15000&journal_mode=WAL&synchronous=NORMAL&transaction_mode=IMMEDIATE",
}
_NO_CLOUD_LOOKUPS = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
# A cold or busy server can need more than its default of 4 s for a script, which fails the run.
_PATIENT_SCRIPTS = {"CONDUCTOR_SCRIPT_MAX_EXECUTION_SECONDS": "60"}
_HARMLESS = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TEMP", "SYSTEMROOT")


def provider_settings(model_url: str) -> dict[str, str]:
    """The variables that send one provider of each request format to a scripted model."""
    origin = model_url.removesuffix("/v1")
    keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "XAI_API_KEY"), "scripted")
    return keys | {
        "OPENAI_BASE_URL": model_url,
        "ANTHROPIC_BASE_URL": origin,
        "GROK_BASE_URL": origin,
        "OLLAMA_BASE_URL": origin,  # else the server's provider check dials localhost:11434
    }


def _base_url_variable(provider: str) -> str:
    return f"{provider.upper()}_BASE_URL"


def _as_list(urls: Iterable[str]) -> list[str]:
    return [urls] if isinstance(urls, str) else list(urls)


class LocalConductor:
    """Runs Conductor on 127.0.0.1 during an `async with` block. Starting takes about 30 s.

    It needs Java 21 or later. The jar is `CONDUCTOR_SERVER_JAR`, or else is fetched once with
    Maven (458 MB) into `~/.cache/agentkit-client`.

    Args:
        model: A `ScriptedModel` or a script, which then answers for every `openai/...`,
            `anthropic/...` and `grok/...` model; the server sees none of this process's keys.
            Without one, it sees them all.
        version: The Conductor release. By default it is `CONDUCTOR_SERVER_VERSION`, or 3.32.3.
            A release given here also wins over `CONDUCTOR_SERVER_JAR`.
        port: A free one by default.
        data_dir: Keeps the database and `conductor.log`. By default they are deleted on exit.
        env: More variables for the server; `CONDUCTOR_SECRET_<NAME>` defines a secret.
        settings: The server's Spring properties, such as `spring.datasource.url`.
        relay: Start a model relay beside the server, for the server's `openai`, `anthropic` and
            `grok`. A list in place of `True` adds the URLs that agents give as their `base_url`.
        relay_port: A free one by default.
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
        env: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
        relay: bool | Iterable[str] = False,
        relay_port: int = 0,
        startup_timeout: float = 300.0,
    ) -> None:
        self._model = None if model is None else as_model(model)
        self._version = version
        self._port = port
        self._data_dir = None if data_dir is None else Path(data_dir).absolute()
        self._env = dict(env or {})
        self._settings = [f"--{k}={v}" for k, v in {**_SETTINGS, **(settings or {})}.items()]
        self._base_urls = [] if isinstance(relay, bool) else _as_list(relay)
        self._wants_relay = relay is not False
        self._relay_port = relay_port
        self._relay: Relay | None = None
        self._startup_timeout = startup_timeout
        self._process: Process | None = None
        self._resources = contextlib.AsyncExitStack()

    @property
    def url(self) -> str:
        """The address to give to `AgentRuntime`."""
        return f"http://{_loopback.HOST}:{self._port}/api"

    @property
    def relay_url(self) -> str:
        """The address to give to `AgentRuntime(relay=...)`."""
        if self._relay is None:
            raise AttributeError("this LocalConductor has started no relay: give it relay=True")
        return self._relay.url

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
            self._claim_port()
            if self._wants_relay:
                self._relay = await resources.enter_async_context(self._new_relay())
            resources.push_async_callback(self._kill)
            await self._launch()
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._resources.aclose()

    async def restart(self) -> None:
        """Kill the server as a crash would, and start it again on the same port and data."""
        await self._kill()
        self._claim_port()
        await self._launch()

    def _new_relay(self) -> Relay:
        env = self._environment()
        providers = [f"{name}={env[_base_url_variable(name)]}" for name in PUBLIC_ADDRESSES]
        upstreams = [*providers, *self._base_urls]
        return Relay(upstreams, conductor=self.url, port=self._relay_port, shutdown_grace=0)

    def _claim_port(self) -> None:
        try:
            self._port = _loopback.claim_port(self._port)
        except OSError as error:
            raise ServerStartError(f"cannot listen on port {self._port}: {error}") from error

    async def _launch(self) -> None:
        address = [f"--server.address={_loopback.HOST}", f"--server.port={self._port}"]
        self._folder.mkdir(parents=True, exist_ok=True)
        storage = f"--conductor.file-storage.parentDir={self._folder / 'files'}"  # else it is ~
        log = self._folder / "conductor.log"
        with log.open("ab") as output:
            process = self._process = await anyio.open_process(
                [*self._command, *address, storage, *self._settings],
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
        inherited = dict(os.environ)
        if self._model is not None:
            inherited = {name: inherited[name] for name in _HARMLESS if name in inherited}
            inherited |= provider_settings(self._model.url)
        env = _PATIENT_SCRIPTS | inherited | _NO_CLOUD_LOOKUPS | self._env
        if self._wants_relay:
            # With no address of its own for a provider, the server reuses the last call's.
            for provider, address in PUBLIC_ADDRESSES.items():
                env[_base_url_variable(provider)] = env.get(_base_url_variable(provider)) or address
        return env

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
