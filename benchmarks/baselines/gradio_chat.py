"""Gradio's plain chat recipe, on the same LangChain client."""

import os
import sys

import gradio as gr
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="m", base_url=os.environ["MODEL_URL"], api_key="unused")


def stream_reply(message, history):
    reply_text = ""
    for chunk in model.stream([*({"role": entry["role"], "content": entry["content"]} for entry in history), message]):
        reply_text += chunk.text
        yield reply_text


gr.ChatInterface(stream_reply, analytics_enabled=False).launch(server_name="127.0.0.1", server_port=int(sys.argv[1]))
