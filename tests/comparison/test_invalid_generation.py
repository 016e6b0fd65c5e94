from tests.support.mock_model_server import build_error_response


def test_a_rejected_generation_fails_the_case_and_a_provider_error_does_not(run_compare, server):
    server.respond = lambda request: build_error_response(400, "Failed", code=request.messages[-1]["content"])
    cases = [{"prompt": error_code, "contains": "Hello"} for error_code in ("tool_use_failed", "invalid_request")]
    assert [row["outcome"] for row in run_compare({"cases": cases}).rows] == ["failed", "provider error"]
