"""A growing list of placeholders in a container. An unchanged element is not sent to the browser again."""

from contextvars import ContextVar

from streamlit.delta_generator import DeltaGenerator

from components.markdown.rendering import show_element
from components.markdown.segments import Element

# The number of elements that the current render pass has sent.
SENT_ELEMENT_COUNT = ContextVar("sent_element_count", default=0)


def reset_placeholder(placeholder: DeltaGenerator) -> DeltaGenerator:
    """Reset an `st.empty()` placeholder, so that the next container in it starts with no children.

    A container inherits the children of the previous container at its position, and displays them until the script
    ends, which streaming delays. Inserting a block of another type discards them.
    """
    placeholder.grid()
    return placeholder


class PlaceholderList:
    def __init__(self, container: DeltaGenerator) -> None:
        self._container = container
        self._placeholders: list[DeltaGenerator] = []
        self._rendered_elements: dict[int, Element | None] = {}

    def get_or_create_placeholder(self, index: int) -> DeltaGenerator:
        """Return the placeholder at `index` for the caller to overwrite, and invalidate its cached element."""
        if index == len(self._placeholders):
            self._placeholders.append(self._container.empty())
        self._rendered_elements[index] = None
        return self._placeholders[index]

    def set_element(self, index: int, element: Element) -> None:
        if self._rendered_elements.get(index) != element:
            show_element(self.get_or_create_placeholder(index), element)
            self._rendered_elements[index] = element
            SENT_ELEMENT_COUNT.set(SENT_ELEMENT_COUNT.get() + 1)

    def clear_from(self, start_index: int) -> None:
        for index in range(start_index, len(self._placeholders)):
            if index in self._rendered_elements:
                self._placeholders[index].empty()
                del self._rendered_elements[index]
