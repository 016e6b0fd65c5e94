"""The loopback endpoint that records, translates, pauses and replays the model calls of a user program."""
