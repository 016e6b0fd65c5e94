"""Makes the recordings that ship with the app and the README's screenshots, from real runs of the built-in models.

python -m scripts.generate_demo_assets [--missing] [PAGE | PAGE/EXAMPLE]...

Each page's featured example also gives its screenshot. `--missing` skips the examples that have a recording.
"""

import gzip
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Error as PlaywrightError

from components import recordings
from components.chat.examples import EXAMPLES as CHAT_EXAMPLES
from components.compare.examples import EXAMPLES as COMPARE_EXAMPLES
from components.extract.examples import EXAMPLES as EXTRACT_EXAMPLES
from components.tools.examples import EXAMPLES as TOOLS_EXAMPLES
from tests.browser.examples import run_example
from tests.browser.fixtures import ROOT, launch_chromium, open_loopback_page, run_app
from turnscope.recordings import file_format
from turnscope.workspaces.workspace import Workspace

IMAGE_DIRECTORY = ROOT / "docs" / "images"
LARGE_MODEL, SMALL_MODEL, VISION_MODEL = "builtin:smollm2-1.7b", "builtin:smollm2-360m", "builtin:smolvlm-500m"
EXAMPLES = {"chat": CHAT_EXAMPLES, "tools": TOOLS_EXAMPLES, "extract": EXTRACT_EXAMPLES, "compare": COMPARE_EXAMPLES}
MODEL_OVERRIDES = {
    "chat/image": [VISION_MODEL],
    "compare/three-kinds": [LARGE_MODEL, SMALL_MODEL],
    "compare/batch": [LARGE_MODEL, SMALL_MODEL],
}
EXCLUDED_EXAMPLES = {"tools/search"}  # needs a Tavily key and the network


def list_example_ids(arguments):
    """Return each selected example as PAGE/EXAMPLE, grouped by model so that a model loads as seldom as possible."""
    example_ids = [f"{page_name}/{example.name}" for page_name, examples in EXAMPLES.items() for example in examples]
    selectors = set(arguments) - {"--missing"}
    if unknown_selectors := selectors - {*example_ids, *EXAMPLES}:
        sys.exit(
            f"Unknown page or example: {', '.join(sorted(unknown_selectors))}. Choose from: {', '.join(example_ids)}"
        )
    selected_ids = [
        example_id
        for example_id in example_ids
        if example_id not in EXCLUDED_EXAMPLES
        and (not selectors or selectors & {example_id, example_id.partition("/")[0]})
        and not ("--missing" in arguments and recordings.get_bundled_path(*example_id.split("/")).exists())
    ]
    return sorted(selected_ids, key=lambda example_id: MODEL_OVERRIDES.get(example_id, []))


def record_example(page, app, workspace, example_id):
    """Run the example at `example_id`, save its recording, and return its runs."""
    page_name, example_name = example_id.split("/")
    job, runs = run_example(
        page, app, workspace.store, page_name, example_name, MODEL_OVERRIDES.get(example_id, [LARGE_MODEL])
    )
    assert any(step.status != "error" for run in runs for step in run.model_steps), runs[0].error
    recording = file_format.export_recording(workspace, job.id)
    recordings.get_bundled_path(page_name, example_name).write_bytes(gzip.compress(recording, mtime=0))
    if example_name == recordings.FEATURED_EXAMPLES[page_name]:
        if page_name == "chat":
            page.goto(f"{page.url}&inspect={runs[0].id}")
            page.get_by_role("dialog").get_by_text("Chunks", exact=True).click()
        page.mouse.move(0, 0)
        page.wait_for_timeout(3000)
        page.screenshot(path=IMAGE_DIRECTORY / f"{page_name}.png")
    return runs


def main(arguments):
    example_ids, failed_ids = list_example_ids(arguments), []
    with tempfile.TemporaryDirectory() as data_directory, run_app(data_directory) as app, launch_chromium() as browser:
        workspace = Workspace(Path(data_directory))
        with open_loopback_page(browser, viewport={"width": 1280, "height": 800}) as page:
            for example_id in example_ids:
                start_time = time.monotonic()
                try:
                    outcome = " ".join(run.status for run in record_example(page, app, workspace, example_id))
                except (AssertionError, TimeoutError, PlaywrightError) as error:
                    failed_ids.append(example_id)
                    outcome = f"FAILED: {error}"
                print(f"{example_id} ({time.monotonic() - start_time:.0f} s): {outcome}", flush=True)
    if failed_ids:
        sys.exit(f"Not recorded: {' '.join(failed_ids)}")


if __name__ == "__main__":
    main(sys.argv[1:])
