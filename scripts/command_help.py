"""Writes each command's help into docs/commands.md: `python -m scripts.command_help`."""

from pathlib import Path

from click.testing import CliRunner

from turnscope.cli import COMMAND_SUMMARIES, main

PAGE_PATH = Path(__file__).parents[1] / "docs" / "commands.md"
FIRST_HEADING = "\n## turnscope\n"


def render_page():
    page_text = PAGE_PATH.read_text(encoding="utf-8").partition(FIRST_HEADING)[0]
    for arguments in ([], *([name] for name in COMMAND_SUMMARIES)):
        help_text = CliRunner().invoke(main, [*arguments, "--help"], terminal_width=110).output
        page_text += f"\n## {' '.join(['turnscope', *arguments])}\n\n```\n{help_text}```\n"
    return page_text


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
