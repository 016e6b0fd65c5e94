"""Sample runs for the inspector and History tests, created through the real worker."""

import asyncio
import time

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support.mock_model_server import MockReply, build_error_response
from turnscope.jobs.model_calls import invoke_model
from turnscope.models.spec import Settings
from turnscope.storage.records import ChainStep, Job, Run, ToolStep

ADD_TOOL = {
    "type": "function",
    "function": {
        "name": "add",
        "description": "Add two numbers.",
        "parameters": {
            "type": "object",
            "properties": {"a": {"type": "number"}, "b": {"type": "number"}},
            "required": ["a", "b"],
        },
    },
}


def create_tool_run(workspace, server, model="lab:m", chunk_interval=0):
    """Create a run with a prompt step, a model call that is retried once, a tool call, and the final answer."""
    server.enqueue_replies(
        build_error_response(429, "Slow down.", {"retry-after": str(chunk_interval * 5)}),
        MockReply(
            reasoning="This needs the tool.",
            calls=[("add", {"a": 17, "b": 4})],
            delay=chunk_interval * 6,
            chunk_interval=chunk_interval,
        ),
        MockReply(
            "17 plus 4 is 21. 答案是二十一。\nAnything else?",
            usage=(40, 12),
            delay=chunk_interval * 4,
            chunk_interval=chunk_interval,
        ),
    )
    spec = workspace.resolve_model(model, Settings(temperature=0.2, seed=7, max_tokens=200))

    async def execute_run(run):
        messages = [SystemMessage("Use the tools."), HumanMessage("What is 17 + 4?")]
        prompt_step = ChainStep(name="Prompt", input={"sum": "17 + 4"}, output="What is 17 + 4?", status="ok")
        prompt_step.finished = time.time()
        run.steps.append(prompt_step)
        reply = await invoke_model(spec, messages, tools=[ADD_TOOL])
        call = reply.tool_calls[0]
        run.steps.append(tool_step := ToolStep(call_id=call["id"], name="add", args=call["args"]))
        await asyncio.sleep(chunk_interval * 3)
        tool_step.content = "21"
        tool_step.artifact = {"operands": [17, 4]}
        tool_step.status = "ok"
        tool_step.finished = time.time()
        messages += [reply, ToolMessage("21", tool_call_id=call["id"], name="add")]
        run.messages = [*messages, await invoke_model(spec, messages, tools=[ADD_TOOL])]

    return workspace.worker.start_run(Run(kind="tools", title="What is 17 + 4?"), execute_run).result(60)


def start_chat_run(workspace, question, job_id=None, history=(), model="lab:m"):
    async def execute_run(run):
        messages = [*history, HumanMessage(question)]
        run.messages = [*messages, await invoke_model(workspace.resolve_model(model), messages)]

    run = Run(kind="chat", job=job_id, title=question[:60])
    return run, workspace.worker.start_run(run, execute_run)


def create_chat_run(workspace, question, **options):
    return start_chat_run(workspace, question, **options)[1].result(60)


def create_conversation(workspace, *questions):
    """Create a run for each question. Each includes the earlier messages, and the job data has every question."""
    workspace.store.save_job(job := Job(kind="chat", title=questions[0], data={"notes": questions}))
    runs = []
    for question in questions:
        runs.append(create_chat_run(workspace, question, job_id=job.id, history=runs[-1].messages if runs else ()))
    return runs
