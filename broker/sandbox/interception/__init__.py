"""Stands between connections and handlers, to inject faults and to record what passes."""
