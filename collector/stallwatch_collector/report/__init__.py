"""Answers as people read them: tables, CSV and the report page."""
