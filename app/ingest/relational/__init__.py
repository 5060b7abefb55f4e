"""Exports of several linked tables, in which a fact may take its time from its encounter."""
