"""The Compare page: several models side by side, in one conversation or on a suite of cases with checks."""

from components.compare import page_state
from components.compare.conversation import show_conversation
from components.compare.results import show_results
from components.compare.start_screen import show_start_screen
from components.styles import add_stylesheet

add_stylesheet("compare/page.css")
comparison = page_state.load_open_comparison()

if not comparison:
    show_start_screen()
elif comparison.job_data.conversation:
    show_conversation(comparison)
else:
    show_results(comparison)
