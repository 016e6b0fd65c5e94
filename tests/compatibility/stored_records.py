"""Converts stored jobs to the JSON in a release's records.json.gz."""


def dump_step(step):
    fields = step.model_dump(mode="json", exclude={"messages", "body"})
    if step.kind == "model":
        fields |= {"body": step.request_text, "messages": [message.text for message in step.messages]}
    return fields


def dump_run(run):
    return run.model_dump(mode="json", exclude={"messages", "steps"}) | {
        "messages": [message.text for message in run.messages],
        "steps": [dump_step(step) for step in run.steps],
    }


def dump_job(store, job_id):
    return {"job": store.get_job(job_id).model_dump(mode="json"), "runs": [*map(dump_run, store.load_runs(job_id))]}
