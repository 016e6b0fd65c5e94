import contextlib
from dataclasses import dataclass

import pytest

from tests.proxy.programs import build_provider_variables
from tests.support.polling import wait_until
from turnscope import event_loop
from turnscope.proxy.command_server import CommandServer
from turnscope.proxy.control_directory import ProgramInfo
from turnscope.proxy.endpoint import Endpoint
from turnscope.proxy.responder import Routing
from turnscope.proxy.upstreams import resolve_upstreams
from turnscope.workspaces.workspace import Workspace


@dataclass
class RunningEndpoint:
    workspace: Workspace
    endpoint: Endpoint
    environment: dict

    def load_runs(self):
        """Return the stored conversations, once every call has finished."""

        async def flush_recorder():
            self.endpoint.recorder.flush()

        def load_finished_runs():
            event_loop.run_blocking(flush_recorder())
            runs = self.workspace.store.load_runs(self.endpoint.recorder.job.id)
            return runs if all(run.status != "running" for run in runs) else None

        return wait_until(load_finished_runs)

    def wait_for_paused_call(self):
        directory = self.endpoint.directory
        return wait_until(lambda: directory.read_paused_call(next(iter(directory.get_paused_call_mtimes()), "")))


@pytest.fixture
def start_endpoint(workspace, server, tmp_path):
    """A function that starts the server of `turnscope run` in this process. Every upstream is the mock server."""
    with contextlib.ExitStack() as stack:

        def start_endpoint(breakpoints=(), extra_environment=None, **routing):
            environment = build_provider_variables(server) | (extra_environment or {})
            endpoint = Endpoint(workspace, ProgramInfo(title="python app.py"), Routing(**routing))
            for stage in breakpoints:
                endpoint.directory.set_breakpoint(stage, True)
            with contextlib.chdir(tmp_path):  # away from the developer's .env
                command_server = CommandServer(endpoint, resolve_upstreams(environment, ["python"]))
            stack.enter_context(command_server.serve())
            return RunningEndpoint(workspace, endpoint, command_server.build_environment(environment, False))

        yield start_endpoint
