"""The chat page that most Streamlit apps start from."""

import os

import streamlit as st
from langchain_openai import ChatOpenAI

history_length = int(st.query_params.get("earlier", 0))
messages = st.session_state.setdefault(
    "messages",
    [
        (("user", "assistant")[index % 2], f"Message {index}, with a **few** more words.")
        for index in range(history_length)
    ],
)
for role, text in messages:
    st.chat_message(role).markdown(text)
if user_input := st.chat_input():
    messages.append(("user", user_input))
    st.chat_message("user").markdown(user_input)
    model = ChatOpenAI(model="m", base_url=os.environ["MODEL_URL"], api_key="unused")
    messages.append(("assistant", st.chat_message("assistant").write_stream(model.stream(messages))))
