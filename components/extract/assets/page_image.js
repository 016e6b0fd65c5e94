// The scanned page of page_image.py. Each box is [left, top, right, bottom], in fractions of the page.
export default function ({ parentElement, data }) {
  const viewport = parentElement.querySelector(".viewport") ?? parentElement.appendChild(document.createElement("div"))
  const renderedJson = JSON.stringify(data)
  // An imported recording supplies the URL, so anything other than inline image data could contact a remote host.
  if (viewport.renderedJson === renderedJson || !data.image_url.startsWith("data:image/jpeg;base64,")) return
  Object.assign(viewport, { renderedJson, className: "viewport", tabIndex: 0, role: "region", ariaLabel: "Page image" })
  viewport.style.maxHeight = data.height
  const image = Object.assign(new Image(), { src: data.image_url, alt: data.label })
  const marks = data.boxes.map(([left, top, right, bottom]) => {
    const mark = document.createElement("mark")
    mark.style.inset = [top, 1 - right, 1 - bottom, left].map((fraction) => `${100 * fraction}%`).join(" ")
    return mark
  })
  const page = Object.assign(document.createElement("div"), { className: "page", title: "Click to zoom" })
  page.classList.toggle("zoomed", marks.length > 0)
  page.append(image, ...marks)
  const scrollToPoint = (x, y) =>
    viewport.scrollTo(x * page.clientWidth - viewport.clientWidth / 2, y * page.clientHeight - viewport.clientHeight / 2)
  page.onclick = ({ clientX, clientY }) => {
    const { left, top, width, height } = page.getBoundingClientRect()
    page.classList.toggle("zoomed")
    scrollToPoint((clientX - left) / width, (clientY - top) / height)
  }
  image.onload = () => {
    const [left, top, right, bottom] = data.boxes[0] ?? [0, 0, 0, 0]
    scrollToPoint((left + right) / 2, (top + bottom) / 2)
  }
  viewport.replaceChildren(page)
}
