"""The URL syntax for a run or one of its steps: RUN or RUN.STEP."""


def format_step_link(run_id: str, step_index: int | None) -> str:
    return run_id if step_index is None else f"{run_id}.{step_index}"


def parse_step_link(link: str) -> tuple[str, int | None]:
    run_id, _, step_index = link.partition(".")
    return run_id, int(step_index) if step_index.isdecimal() and len(step_index) < 10 else None
