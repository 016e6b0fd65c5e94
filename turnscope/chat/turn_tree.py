"""The parent and child links between a conversation's turns. No messages are loaded, so it is fast at any length."""

from functools import cached_property

from turnscope.storage.store import Store


class TurnTree:
    def __init__(self, store: Store, job_id: str) -> None:
        # A turn whose parent was deleted from History becomes a root.
        self._parent_ids: dict[str, str | None] = {}
        for turn_id, parent_id in store.get_run_parents(job_id).items():
            self._parent_ids[turn_id] = parent_id if parent_id in self._parent_ids else None

    def __contains__(self, turn_id: str) -> bool:
        return turn_id in self._parent_ids

    def __len__(self) -> int:
        return len(self._parent_ids)

    def get_branch(self, through_turn_id: str | None = None) -> list[str]:
        """Return the turn ids from the root to the newest descendant of `through_turn_id`, or to the newest turn."""
        leaf_turn_id = next(reversed(self._parent_ids), None)
        if through_turn_id and through_turn_id in self._parent_ids:
            subtree_ids = {through_turn_id}
            for turn_id, parent_id in self._parent_ids.items():
                if turn_id == through_turn_id or parent_id in subtree_ids:
                    subtree_ids.add(leaf_turn_id := turn_id)
        ancestor_ids = []
        while leaf_turn_id:
            ancestor_ids.append(leaf_turn_id)
            leaf_turn_id = self._parent_ids[leaf_turn_id]
        return ancestor_ids[::-1]

    def get_versions(self, turn_id: str) -> list[str]:
        """Return the ids of the turn and its siblings, oldest first."""
        return self._child_ids[self._parent_ids[turn_id]]

    @cached_property
    def _child_ids(self) -> dict[str | None, list[str]]:
        child_ids: dict[str | None, list[str]] = {}
        for turn_id, parent_id in self._parent_ids.items():
            child_ids.setdefault(parent_id, []).append(turn_id)
        return child_ids
