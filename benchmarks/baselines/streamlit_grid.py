"""Several `st.write_stream` side by side, each in a parallel fragment."""

import os

import streamlit as st
from langchain_openai import ChatOpenAI


@st.fragment(parallel=True)
def show_answer(user_input):
    st.write_stream(ChatOpenAI(model="m", base_url=os.environ["MODEL_URL"], api_key="unused").stream(user_input))


if user_input := st.chat_input():
    for column in st.columns(8):
        with column:
            show_answer(user_input)
