"""Export, import and playback of recordings."""
