"""Any agent that speaks the Agent Client Protocol."""

import asyncio
import json
import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.core import ClientSideConnection
from pydantic import ValidationError

from harness.backends.clis.acp_client import Client, Pipes
from harness.backends.clis.base import Cli, Say
from harness.backends.clis.failures import early_end
from harness.backends.clis.job import Job, Launch
from harness.backends.clis.transcript import TurnLimit
from harness.core.agents import TaskEnvelope
from harness.core.results import Usage
from harness.process.child import Child
from harness.process.children import spawn

START_SECONDS = 120
EXIT_SECONDS = 5

# The package logs each update that it does not know, and without a handler that would be printed.
logging.getLogger("acp").addHandler(logging.NullHandler())


class Acp(Cli):
    takes_system_prompt = False
    """Whether `launch` passes the role's prompt. Otherwise it opens the first message."""

    @abstractmethod
    def launch(self, job: Job) -> Launch:
        """The command, which speaks the protocol on stdin and stdout."""

    async def configure(self, job: Job, agent: ClientSideConnection, options: Sequence[object]) -> None:
        """Set what `launch` could not, from the options of a session that has just been opened."""

    @asynccontextmanager
    async def converse(self, job: Job) -> AsyncIterator[Say]:
        launch, client = self.launch(job), Client(job)
        async with spawn(launch.argv, launch.site, keys=True, env=launch.env) as child:
            pipes = Pipes(child)
            async with acp.connect_to_agent(cast(acp.Client, client), pipes) as agent:
                try:
                    opening = await self._open(job, agent)
                    yield partial(_say, job, agent, client, [opening] if opening else [])
                except acp.RequestError as error:
                    details = json.dumps(error.data, ensure_ascii=False) if error.data else ""
                    raise job.failure(f"{error} {details}") from error
                except ValidationError as error:
                    raise job.failure(f"its answer does not follow the protocol: {error}") from error
                except ConnectionError as error:
                    raise job.failure(
                        early_end(await _exit(child), child.stderr, str(pipes.noise))
                    ) from error
                except TimeoutError as error:
                    cause = f"it opened no session in {START_SECONDS} seconds. {pipes.noise}{child.stderr}"
                    raise job.failure(cause) from error
            await _exit(child)

    async def _open(self, job: Job, agent: ClientSideConnection) -> str | None:
        """Continue the earlier session, or else start one and give its first message."""
        folder = str(job.envelope.site.path)
        async with asyncio.timeout(START_SECONDS):
            offer = (await agent.initialize(acp.PROTOCOL_VERSION)).agent_capabilities
            if (session := job.memory.session) and offer and offer.load_session:
                with suppress(acp.RequestError):
                    loaded = await agent.load_session(folder, session)
                    await self.configure(job, agent, loaded.config_options or [])
                    return None
            made = await agent.new_session(folder)
            job.memory.forget()
            job.memory.remember(made.session_id)
            await self.configure(job, agent, made.config_options or [])
        return job.envelope.prompt if self.takes_system_prompt else f"{job.system}\n\n{job.envelope.prompt}"


class Configured(Acp):
    """An agent under [backends]."""

    def __init__(self, root: Path, name: str, argv: Sequence[str]) -> None:
        super().__init__(root)
        self.name = name
        self._argv = list(argv)

    def launch(self, job: Job) -> Launch:
        return Launch(self._argv, job.site())

    def model_for(self, envelope: TaskEnvelope) -> str | None:
        return envelope.model

    async def configure(self, job: Job, agent: ClientSideConnection, options: Sequence[object]) -> None:
        if not (job.model and job.memory.session):
            return
        for option in options:
            if isinstance(option, schema.SessionConfigOptionSelect) and option.category == "model":
                choices = [one for entry in option.options for one in getattr(entry, "options", [entry])]
                for choice in choices:
                    if choice.value in (job.model, job.model.partition("/")[2]):
                        await agent.set_config_option(option.id, job.memory.session, choice.value)
                        return
        job.transcript.lacks(self.name, job.model)


async def _say(job: Job, agent: ClientSideConnection, client: Client, opening: list[str], news: str) -> str:
    assert job.memory.session
    client.listening = True
    message = schema.TextContentBlock(type="text", text=opening.pop() if opening else news)
    prompt = asyncio.create_task(agent.prompt(job.memory.session, [message]))
    ends: list[asyncio.Future[Any]] = [prompt, client.stopped]
    try:
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    finally:
        prompt.cancel()
        reply = client.reply()
    if client.stopped.done():
        raise TurnLimit
    response = prompt.result()
    if usage := response.usage:
        cached = (usage.cached_read_tokens or 0) + (usage.cached_write_tokens or 0)
        output = usage.output_tokens + (usage.thought_tokens or 0)
        # Agents differ in whether the input includes what was cached, and the total settles it.
        inputs = min(usage.input_tokens + cached, max(usage.total_tokens - output, usage.input_tokens))
        job.transcript.spent(Usage(input_tokens=inputs, output_tokens=output))
    if response.stop_reason == "max_turn_requests":
        raise TurnLimit
    if response.stop_reason != "end_turn" and not job.gate.owed:
        raise job.failure(f"it stopped with {response.stop_reason!r}. {reply}")
    return reply


async def _exit(child: Child) -> int | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(EXIT_SECONDS):
            return await child.wait()
    return None
