"""Conversations: a tree of turns, each answered by an LCEL chain."""
