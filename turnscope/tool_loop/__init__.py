"""The Tools feature: engines, sessions and branches."""
