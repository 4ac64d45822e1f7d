"""Ids, joins, groups, copies, and what training saw."""
