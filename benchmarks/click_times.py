"""Times clicks with the browser's clock, and compares the durations between a small job and a large one."""

import statistics
from collections import defaultdict

# Measures from the last keydown or pointerdown event to the first frame after the script run ends. A run that fits
# between two frames does not change the state attribute, so the last WebSocket message also stops the timer.
CLICK_TIMER_SCRIPT = """
    const stop = () => requestAnimationFrame(() => { window.elapsedMs = performance.now() - window.startTime });
    for (const name of ['pointerdown', 'keydown'])
        addEventListener(name, () => { window.startTime = performance.now(); window.elapsedMs = null }, true);
    new MutationObserver(stop).observe(document, {subtree: true, attributeFilter: ['data-test-script-state']});
    window.WebSocket = class extends WebSocket {
        constructor(...parameters) { super(...parameters); this.addEventListener('message', stop) }
    };
"""
IDLE_DELAY_MS = 150


class Stopwatch:
    """Times clicks on `page`. Create it before the page is opened."""

    def __init__(self, page):
        self.page, self.durations_by_click = page, defaultdict(list)
        page.add_init_script(CLICK_TIMER_SCRIPT)

    def wait_until_idle(self):
        self.page.wait_for_timeout(IDLE_DELAY_MS)
        self.page.locator("[data-test-script-state=notRunning]").wait_for()

    def time_click(self, click_name, action, expected_element, is_job_active=False):
        """Time `action` until `expected_element` appears and, unless `is_job_active`, the page is idle."""
        action()
        expected_element.first.wait_for()
        self.page.wait_for_function("window.elapsedMs")
        if not is_job_active:
            self.wait_until_idle()
        self.durations_by_click[click_name].append(self.page.evaluate("window.elapsedMs"))

    def get_medians(self):
        return {click_name: statistics.median(durations) for click_name, durations in self.durations_by_click.items()}


def print_table(small_job_medians, large_job_medians, headings):
    """Print the ratios. A click missing from the small job is matched by the part of its name before a comma."""
    print(f"| Click | {' | '.join(headings)} | Ratio |\n|---|---|---|---|")
    for click_name, large_ms in large_job_medians.items():
        small_ms = small_job_medians.get(click_name) or small_job_medians.get(click_name.partition(",")[0])
        cells = (
            (f"{small_ms:.0f} ms", f"{large_ms:.0f} ms", f"{large_ms / small_ms:.1f}")
            if small_ms
            else ("", f"{large_ms:.0f} ms", "")
        )
        print(f"| {click_name} | {' | '.join(cells)} |")
