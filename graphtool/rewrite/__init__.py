"""Edits that several transforms share."""
