// The table of results_grid.py. All text is added as text nodes, so model output is never parsed as markup.
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function createButton(action, className, ...children) {
  const element = createElement("button", className, ...children);
  element.dataset.action = JSON.stringify(action);
  return element;
}

function buildHeader({ label, notes, ignored, stoppable }, columnIndex) {
  const badges = ignored.map(([name, title]) => Object.assign(createElement("span", "badge orange", name), { title }));
  const stopButton = stoppable && createButton({ stop: columnIndex }, "stop", "Stop");
  if (stopButton) stopButton.ariaLabel = `Stop ${label}`;
  const heading = createElement("div", "line", createElement("b", "", label), stopButton);
  return [heading, ...notes.map((note) => createElement("div", "note", note)), ...badges];
}

function buildCell(caseIndex, labelElement, note, text, repeat = 0) {
  const heading = createElement("div", "line", labelElement, createElement("span", "note", note));
  return [createButton({ case: caseIndex, repeat }, "cell", heading, createElement("div", "text", text))];
}

// Only changed cells are replaced, so that a click or the focus survives the updates of a running grid.
function updateRow(row, tag, contents) {
  while (row.children.length > contents.length) row.lastChild.remove();
  contents.forEach(([state, buildChildren], index) => {
    const cellElement = row.children[index] ?? row.appendChild(createElement(tag, ""));
    if (cellElement.state !== (cellElement.state = JSON.stringify(state))) cellElement.replaceChildren(...buildChildren());
  });
}

function createContainer() {
  const head = createElement("thead", "", createElement("tr", ""));
  return createElement("div", "container", createElement("table", "", head, createElement("tbody", "")));
}

export default function ({ data, parentElement, setTriggerValue }) {
  const container = parentElement.querySelector(".container") ?? parentElement.appendChild(createContainer());
  const [table] = container.children;
  const [body] = table.tBodies;
  container.onclick = ({ target }) => {
    const action = target.closest("[data-action]")?.dataset.action;
    if (action) setTriggerValue("action", JSON.parse(action));
  };
  table.style.minWidth = `calc(var(--column-width) * ${data.headers.length + 1})`;
  updateRow(table.tHead.rows[0], "th", [
    [data.rows.length > 0, () => [data.rows.length ? "Case" : "No case fits this filter"]],
    ...data.headers.map((header, columnIndex) => [header, () => buildHeader(header, columnIndex)]),
  ]);
  while (body.rows.length > data.rows.length) body.lastChild.remove();
  if (body.firstCaseIndex !== (body.firstCaseIndex = data.rows[0]?.case)) container.scrollTop = 0;
  data.rows.forEach(({ cells, ...row }, rowIndex) =>
    updateRow(body.rows[rowIndex] ?? body.insertRow(), "td", [
      [row, () => buildCell(row.case, createElement("b", "", row.id), row.kind, row.text)],
      ...cells.map((cell) => [
        [row.case, cell],
        () => buildCell(row.case, createElement("span", `badge ${cell.color}`, cell.badge), cell.note, cell.text, cell.repeat),
      ]),
    ]),
  );
}
