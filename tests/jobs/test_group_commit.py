import asyncio

from turnscope import event_loop
from turnscope.errors import UserError
from turnscope.storage.records import ChainStep, Run


async def do_nothing(run):
    return None


def test_run_of_a_deleted_job_does_not_fail_the_others_in_its_commit(workspace):
    runs = [Run(kind="check"), Run(kind="check", job="deleted"), Run(kind="check")]

    async def execute_runs():
        executions = [workspace.worker.execute_run(run, do_nothing) for run in runs]
        return await asyncio.gather(*executions, return_exceptions=True)

    assert [type(result) for result in event_loop.run_blocking(execute_runs())] == [Run, UserError, Run]
    assert [run.status for run in workspace.store.list_all_runs()] == ["ok", "ok"]


def test_step_that_finishes_right_after_the_first_commit_is_stored(workspace):
    run = Run(kind="check", steps=[step := ChainStep(name="prompt")])

    async def execute_run():
        task = asyncio.create_task(workspace.worker.execute_run(run, do_nothing))
        while not workspace.store.get_run(run.id):
            await asyncio.sleep(0)
        step.status, step.finished, step.output = "ok", step.started, "done"
        await task

    event_loop.run_blocking(execute_run())
    assert [(step.status, step.output) for step in workspace.store.get_run(run.id).steps] == [("ok", "done")]


def test_run_cancelled_during_its_first_commit_is_stored_as_stopped(workspace):
    async def cancel_run():
        task = asyncio.create_task(workspace.worker.execute_run(Run(kind="check"), do_nothing))
        while not workspace.store.list_all_runs():
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    event_loop.run_blocking(cancel_run())
    assert [run.status for run in workspace.store.list_all_runs()] == ["stopped"]
