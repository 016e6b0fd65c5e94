"""Row counts of an extraction's tables."""

from collections import Counter
from collections.abc import Sequence

from turnscope.extraction.document_rows import DocumentRow
from turnscope.extraction.flattening import flatten_to_tables
from turnscope.json_values import JsonSchema


class TableRowCounter:
    """Caches each document's counts, so that it is flattened again only if its row has been reloaded."""

    def __init__(self) -> None:
        self._counts_by_id: dict[str, tuple[DocumentRow, Counter[str]]] = {}

    def count_rows(self, schema: JsonSchema, rows: Sequence[DocumentRow]) -> Counter[str]:
        """Return the number of table rows that the documents in `rows` have, by table name."""
        stale_rows = [row for row in rows if self._counts_by_id.get(row.document.id, [None])[0] is not row]
        self._counts_by_id |= {row.document.id: (row, Counter()) for row in stale_rows}
        for table in flatten_to_tables(schema, [(row.document.id, row.result.values) for row in stale_rows]):
            for cells in table.rows:
                self._counts_by_id[cells[0]][1][table.name] += 1
        totals = Counter[str]()
        for row in rows:
            totals.update(self._counts_by_id[row.document.id][1])
        return totals
