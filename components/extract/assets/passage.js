// The highlighted text of editable_table.py. It arrives in segments, because code point offsets are wrong in UTF-16.
export default function ({ parentElement, data }) {
  const container = parentElement.querySelector(".source") ?? parentElement.appendChild(document.createElement("div"))
  const renderedJson = JSON.stringify(data)
  if (container.renderedJson === renderedJson) return
  Object.assign(container, { renderedJson, className: "source", tabIndex: 0, role: "region", ariaLabel: "Source text" })
  container.style.maxHeight = data.height
  container.replaceChildren(
    ...data.segments.map(([textContent, className]) =>
      Object.assign(document.createElement(className === "selected" ? "mark" : "span"), { textContent, className }),
    ),
  )
  container.scrollTop = (container.querySelector("mark")?.offsetTop ?? 0) - container.clientHeight / 3
}
