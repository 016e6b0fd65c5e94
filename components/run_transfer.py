"""Transfers a run's messages to another page, through `?from=RUN` or `?from=RUN.STEP`."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from components import current_workspace
from components.shared_state import SharedQuery
from components.step_links import format_step_link, parse_step_link
from components.url_state import switch_page
from turnscope.errors import UserError
from turnscope.json_values import JsonObject
from turnscope.models.model_step import ModelStep
from turnscope.models.spec import Settings
from turnscope.storage.records import Run


@dataclass(frozen=True)
class TransferredRun:
    """`step` is the transferred model call: the one that the URL names, or the run's last."""

    run: Run
    step: ModelStep

    @property
    def messages(self) -> list[BaseMessage]:
        """The request messages of that call, without its reply."""
        return list(self.step.messages)

    @property
    def tools(self) -> list[JsonObject]:
        return list(self.step.options.get("tools") or ())

    @property
    def settings(self) -> Settings:
        return self.step.settings


def transfer_run(page_name: str, run_id: str, step_index: int | None = None, model_name: str | None = None) -> None:
    """Switch to `page_name`, such as "tools", with the run in the `from` query parameter."""
    query = {"from": [format_step_link(run_id, step_index)], "model": [model_name] if model_name else []}
    switch_page(f"pages/{page_name}.py", query)


def load_transferred_run() -> TransferredRun | None:
    """Load the run in the `from` query parameter. The page removes the parameter once it has used the run."""
    run_id, step_index = parse_step_link(SharedQuery.from_url().transferred_step_link or "")
    if not run_id:
        return None
    run = current_workspace.get_current_workspace().worker.get_run(run_id)
    if not run or not (step := run.find_last_model_step(step_index)):
        SharedQuery(transferred_step_link=None).update_url()
        raise UserError("The run in the link is gone or has no model call. Reload the page to continue.")
    return TransferredRun(run, step)
