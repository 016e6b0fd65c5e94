"""Measures the time until marker strings are rendered, with the browser's clock."""

import itertools

TIMEOUT_MS = 30_000
MARKERS = (f"mark{number}x" for number in itertools.count())

# Resolves with the times of the next key press or click, and of the first frame that shows all the markers.
TIMING_SCRIPT = """([markers, timeout]) => { window.renderTiming = new Promise(done => {
    let startTime;
    for (const type of ["keydown", "click"])
        addEventListener(type, () => startTime ??= Date.now(), {capture: true, once: true});
    setTimeout(() => done([startTime, Date.now()]), timeout);
    const observer = new MutationObserver(changes => {
        const nodes = changes.flatMap(c => c.addedNodes.length ? [...c.addedNodes] : [c.target]);
        const text = nodes.map(node => node.textContent).join(" ");
        if ((markers = markers.filter(marker => !text.includes(marker))).length) return;
        observer.disconnect();
        requestAnimationFrame(() => done([startTime, Date.now()]));
    });
    observer.observe(document.body, {subtree: true, childList: true, characterData: true});
}) }"""


def time_until_rendered(page, markers, action, timeout_ms=TIMEOUT_MS):
    page.evaluate(TIMING_SCRIPT, [markers, timeout_ms])
    action()
    return page.evaluate("window.renderTiming")
