import streamlit as st

from components.chat import actions, start_screen
from components.chat.conversation import (
    commit_layout,
    create_body_container,
    scroll_if_requested,
    show_conversation,
    stream_replies,
)
from components.chat.input_bar import show_input_bar
from components.chat.page_state import load_view
from components.chat.sidebar import show_sidebar
from components.styles import add_stylesheet

add_stylesheet("chat/chat.css")
actions.import_transferred_run()
view = load_view()
top_container, body_placeholder = st.container(), st.empty()

if view:
    bottom_container = st.container()
    replies = show_conversation(view, body_placeholder)
    scroll_if_requested(view)
    # The page auto-scrolls to the bottom, which must show a recording's messages instead of the model warnings.
    stop_placeholder = show_input_bar(view, notice_container=top_container if view.job.recorded else bottom_container)
    show_sidebar(view)
    stream_replies(view, replies, stop_placeholder)
else:
    with create_body_container(body_placeholder, ["start-screen"], is_streaming=False):
        start_screen.show_heading()
        entry_container, notice_container = st.container(key="chat-start"), st.container()
    show_input_bar(None, notice_container)
    with entry_container:
        start_screen.show_entry_points()
    show_sidebar(None)
commit_layout()
