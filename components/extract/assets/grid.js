// The table of editable_table.py. All text is set through textContent or value, so it is never parsed as markup.
const FLAG_ICONS = { unsupported: "⚠\uFE0E", conflict: "≠", corrected: "✎", changed: "Δ" }
const ARROW_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }
const RENDER_DELAY_MS = 300
const MIN_RESEND_DELAY_MS = 1000
const MAX_RESEND_DELAY_MS = 8000
const statesByRoot = new WeakMap()

function appendElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties))
}

const isEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second)

function renderTable(state) {
  const { container, data } = state
  const hadFocus = container.matches(":focus-within")
  const table = document.createElement("table")
  table.ariaLabel = data.label
  const headerRow = table.createTHead().insertRow()
  for (const [name, valueType] of data.columns) {
    const header = appendElement(headerRow, "th", { textContent: name, scope: "col", className: valueType })
    if (valueType) appendElement(header, "small", { textContent: valueType })
  }
  const body = table.createTBody()
  for (const cells of data.rows) {
    const row = body.insertRow()
    cells.forEach((cell, columnIndex) => {
      const flags = cell.flags ?? []
      const className = [data.columns[columnIndex][1], ...flags].join(" ")
      const cellElement = appendElement(row, "td", { cell, className, title: cell.tooltip || cell.text })
      for (const flag of flags) {
        appendElement(cellElement, "i", { textContent: FLAG_ICONS[flag], role: "img", ariaLabel: flag, title: flag })
      }
      const pendingEdit = state.pendingEdits.findLast(edit => isEqual(edit.position, cell.position))
      const text = pendingEdit?.text ?? cell.text
      if (pendingEdit) Object.assign(cellElement, { ariaBusy: true, title: "Not saved yet" })
      const textElement = appendElement(cellElement, "span", { textContent: text, className: cell.color ? "badge" : "" })
      if (cell.color) {
        textElement.style = `color: var(--st-${cell.color}-text-color); background: var(--st-${cell.color}-background-color)`
      }
      if (cell.position) Object.assign(cellElement, { tabIndex: -1, role: "gridcell" })
    })
  }
  if (table.querySelector("[tabindex]")) table.role = "grid"
  container.style.maxHeight = data.height
  container.replaceChildren(table)
  const selectedElement = highlightSelection(state)
  if (hadFocus) selectedElement?.focus({ preventScroll: true })
}

function highlightSelection(state) {
  const cellElements = [...state.container.querySelectorAll("td[tabindex]")]
  const selectedElement = cellElements.find(cellElement => isEqual(cellElement.cell.position, state.position))
  for (const cellElement of cellElements) {
    cellElement.ariaSelected = cellElement === selectedElement
    cellElement.tabIndex = cellElement === (selectedElement ?? cellElements[0]) ? 0 : -1
  }
  return selectedElement
}

// Scrolls only the table, whereas scrollIntoView would also move the page.
function scrollToSelection({ container }) {
  const cellBox = container.querySelector('[aria-selected="true"]')?.getBoundingClientRect()
  if (!cellBox) return
  const box = container.getBoundingClientRect()
  const top = box.top + container.querySelector("thead").offsetHeight
  if (cellBox.top < top || cellBox.bottom > box.bottom) container.scrollTop += cellBox.top - (top + box.bottom) / 2
  if (cellBox.left < box.left || cellBox.right > box.right) container.scrollLeft += cellBox.right - box.right + 16
}

// The first event of a new session, such as after an app restart, reaches no callback.
function sendPendingEdits(state, delay = MIN_RESEND_DELAY_MS) {
  clearTimeout(state.resendTimer)
  if (!state.pendingEdits.length || !state.container.isConnected) return
  state.sendEvent()
  state.resendTimer = setTimeout(() => sendPendingEdits(state, Math.min(2 * delay, MAX_RESEND_DELAY_MS)), delay)
}

function selectCell(state, cellElement) {
  if (!cellElement?.cell.position) return
  cellElement.focus()
  if (isEqual(state.position, cellElement.cell.position)) return
  state.position = cellElement.cell.position
  highlightSelection(state)
  state.sendEvent()
}

function editCell(state, cellElement) {
  if (cellElement?.cell.editable_text === undefined || state.isEditing) return
  state.isEditing = true
  const { cell } = cellElement
  const input = appendElement(cellElement, "textarea", { value: cell.editable_text, rows: 1, ariaLabel: "Corrected value" })
  const initialText = input.value
  const finishEdit = shouldSave => {
    if (!state.isEditing) return
    state.isEditing = false
    if (shouldSave && input.value !== initialText) {
      state.lastEditId = Math.max(state.lastEditId, state.data.acknowledged_edit_id) + 1
      state.pendingEdits.push({ id: state.lastEditId, position: cell.position, text: input.value })
      cellElement.querySelector("span").textContent = cell.editable_text = input.value
      sendPendingEdits(state)
    }
    input.remove()
    // Rendering immediately would remove the target of a click that is still in progress.
    setTimeout(() => state.isEditing || renderTable(state), RENDER_DELAY_MS)
  }
  input.onblur = () => finishEdit(true)
  input.onkeydown = event => {
    event.stopPropagation()
    // An input method editor confirms its composition with Enter.
    if (event.isComposing || event.shiftKey || !["Enter", "Escape"].includes(event.key)) return
    event.preventDefault()
    finishEdit(event.key === "Enter")
    cellElement.focus()
  }
  input.select()
  input.focus()
}

function createState(root) {
  const state = { container: appendElement(root, "div", { className: "container" }), pendingEdits: [], lastEditId: 0 }
  const getTargetCell = event => (event.target.matches("textarea") ? null : event.target.closest("td"))
  state.container.onmousedown = event => {
    const cellElement = getTargetCell(event)
    if (cellElement?.cell.position) event.preventDefault()
    selectCell(state, cellElement)
    if (event.detail === 2) editCell(state, cellElement)
  }
  state.container.onkeydown = event => {
    const cellElement = getTargetCell(event)
    if (!cellElement) return
    if (event.key in ARROW_OFFSETS) {
      const [rowOffset, columnOffset] = ARROW_OFFSETS[event.key]
      const row = cellElement.closest("tbody").rows[cellElement.parentElement.sectionRowIndex + rowOffset]
      selectCell(state, row?.cells[cellElement.cellIndex + columnOffset])
    } else if (["Enter", "F2"].includes(event.key)) editCell(state, cellElement)
    else return
    event.preventDefault()
  }
  statesByRoot.set(root, state)
  return state
}

export default function ({ parentElement, data, setTriggerValue }) {
  const state = statesByRoot.get(parentElement) ?? createState(parentElement)
  const previousEditCount = state.pendingEdits.length
  const hasChanged = !isEqual([data.columns, data.rows], [state.data?.columns, state.data?.rows])
  const previousPosition = state.position
  // While the table has the focus, the server's selection lags behind the user's and is ignored.
  if (!state.container.matches(":focus-within")) state.position = data.selected
  state.data = data
  state.pendingEdits = state.pendingEdits.filter(edit => edit.id > data.acknowledged_edit_id)
  state.sendEvent = () => setTriggerValue("action", { position: state.position, edits: state.pendingEdits })
  if (state.isEditing) return
  if (hasChanged || previousEditCount !== state.pendingEdits.length) renderTable(state)
  else highlightSelection(state)
  if (!isEqual(previousPosition, state.position)) scrollToSelection(state)
}
