"""The Models page: providers, their API keys and models, and the model check."""

import streamlit as st

from components import current_workspace
from components.models import provider_cards, provider_forms
from components.models.check_report import show_model_check
from components.models.page_state import CHECK_TAB, PROVIDERS_TAB

workspace = current_workspace.get_current_workspace()

with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Models", anchor=False)
    if workspace.is_owner and st.button("Add provider", icon=":material/add:", type="primary"):
        provider_forms.show_provider_dialog(workspace, None)

providers_tab, check_tab = st.tabs([PROVIDERS_TAB, CHECK_TAB], key="view", on_change="rerun", bind="query-params")
if providers_tab.open:
    with providers_tab:
        provider_cards.show_provider_cards(workspace)
else:
    with check_tab:
        show_model_check(workspace)
