"""A test driver that calls session actions as the Tools page does."""

from langchain_core.messages import HumanMessage

from tests.support.polling import wait_until
from turnscope.status import ACTIVE_STATUSES
from turnscope.tool_loop import session_actions, timeline
from turnscope.tool_loop.branch_runner import RunRequest
from turnscope.tool_loop.job_data import SessionData, get_branch_data
from turnscope.tool_loop.session_actions import BranchVersion
from turnscope.tool_loop.stepper import LoopConfig
from turnscope.tools import registry
from turnscope.tools.builtin_tools import BUILTIN_TOOLS


def build_test_toolset(*names, source=None):
    source_tools = [(source, tool) for tool in registry.parse_tools(source)] if source else []
    return registry.build_toolset([(registry.BUILTIN_SOURCE, BUILTIN_TOOLS[name]) for name in names] + source_tools)


class SessionDriver:
    def __init__(self, workspace, engine):
        self.workspace, self.loop_config, self.model = workspace, LoopConfig(engine=engine), "lab:m"

    def build_run_request(self, single_step=False, **config_changes):
        self.loop_config = self.loop_config.model_copy(update=config_changes)
        return RunRequest(self.workspace.resolve_model(self.model), self.loop_config, single_step)

    def start_session(self, toolset, single_step=False, wait=True, **config_changes):
        run = session_actions.start_session(
            self.workspace,
            SessionData(toolset=toolset),
            [HumanMessage("Go")],
            [self.build_run_request(single_step, **config_changes)],
        )
        self.job_id, self.run_id = run.job, run.id
        return self.wait_until_idle() if wait else None

    def perform_action(self, action, *args, single_step=False, version=None, **config_changes):
        self.run_id = action(
            self.workspace,
            version or BranchVersion.from_run(self.run),
            self.build_run_request(single_step, **config_changes),
            *args,
        )
        return self.wait_until_idle()

    def wait_until_idle(self):
        wait_until(lambda: self.workspace.worker.get_job(self.job_id).status not in ACTIVE_STATUSES)
        return self.run

    @property
    def run(self):
        return self.workspace.store.get_run(self.run_id)

    @property
    def message_texts(self):
        return [message.text for message in self.run.messages]

    @property
    def required_input(self):
        return (pending_input := get_branch_data(self.run).pending_input) and pending_input.input_kind

    @property
    def timeline_entries(self):
        return timeline.build_timeline(timeline.get_lineage(self.run, self.workspace.store.get_run))
