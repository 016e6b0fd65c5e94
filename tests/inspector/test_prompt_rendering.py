import pytest
from langchain_core.messages import HumanMessage

from tests.inspector.test_drawer import get_displayed_text, open_inspector
from tests.support.mock_model_server import RawResponse
from turnscope.errors import UserError
from turnscope.jobs.model_calls import invoke_model
from turnscope.models.spec import Settings
from turnscope.storage.records import Run
from turnscope.workspaces.prompt_rendering import fetch_rendered_prompt


@pytest.fixture
def create_run(workspace):
    def create_run(model="lab:m", **settings):
        spec = workspace.resolve_model(model, Settings(**settings))

        async def send_request(run):
            await invoke_model(spec, [HumanMessage("Hi")])

        future = workspace.worker.start_run(Run(kind="chat"), send_request)
        return workspace.store.get_run(future.result(120).id)

    return create_run


def list_render_requests(server):
    return [request for request in server.other_requests if request.path == "/apply-template"]


def test_prompt_is_fetched_only_after_a_click(create_run, server, monkeypatch):
    run = create_run()
    monkeypatch.setattr(server, "_build_metadata", lambda request, body: {"prompt": "<|user|>Hi"})
    app = open_inspector(run.id, "Prompt")
    assert not list_render_requests(server)
    next(button for button in app.button if button.label == "Fetch the prompt").click().run()
    assert "<|user|>Hi" in get_displayed_text(app)
    assert [request.body for request in list_render_requests(server)] == [server.requests[0].body]


def test_ollama_is_asked_to_render_without_generating(create_run, workspace, server):
    run = create_run("ollama:m")
    server.enqueue_replies(RawResponse('{"_debug_info": {"rendered_template": "[INST] Hi"}}'), "H")
    assert fetch_rendered_prompt(workspace, run, run.steps[0]) == "[INST] Hi"
    body = server.requests[-1].body
    assert (body["_debug_render_only"], body["options"]["num_predict"]) == (True, 1)
    with pytest.raises(UserError, match="did not return the prompt"):  # a version that ignores the flag
        fetch_rendered_prompt(workspace, run, run.steps[0])


@pytest.mark.parametrize(
    ("run_fields", "step_fields", "expected_message"),
    [
        ({"recorded": True}, {}, "This is a recording"),
        ({}, {"model": "ollama:m"}, "has another URL"),
        ({}, {"url": "/other/v1/chat/completions"}, "has another URL"),
        ({}, {"provider_kind": "openai"}, "does not disclose"),
    ],
)
def test_unsupported_prompt_rendering_sends_no_request(
    create_run, workspace, server, run_fields, step_fields, expected_message
):
    run = create_run().model_copy(update=run_fields)
    with pytest.raises(UserError, match=expected_message):
        fetch_rendered_prompt(workspace, run, run.steps[0].model_copy(update=step_fields))
    assert len(server.requests) == 1 and not list_render_requests(server)


@pytest.mark.real_model
def test_builtin_model_reports_its_prompt_and_logprobs(create_run, workspace):
    run = create_run("builtin:smollm2-135m", temperature=0, max_tokens=3, logprobs=2)
    step = run.steps[0]
    assert fetch_rendered_prompt(workspace, run, step).endswith("user\nHi<|im_end|>\n<|im_start|>assistant\n")
    assert "".join(token.text for token in step.tokens) == step.text
    assert {len(token.alternatives) for token in step.tokens} == {2}
