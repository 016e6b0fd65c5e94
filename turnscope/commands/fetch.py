"""The `turnscope fetch` command."""

import click

lazy from turnscope.commands import progress_display
lazy from turnscope.models.builtin import catalog


@click.command("fetch")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
def fetch_models(models: tuple[str, ...]) -> None:
    """Download built-in models now, for use with no network or by visitors.

    A MODEL is a name such as smollm2-1.7b, or owner/repo/file.gguf on Hugging Face.
    """
    for model in [catalog.get_model(name.removeprefix("builtin:")) for name in models]:
        if not catalog.is_downloaded(model.name):
            progress_display.download_model(model)
    progress_display.print_status("Ready.")
