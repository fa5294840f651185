"""People's own tables: spreadsheets, coded sheets and logs of decisions."""
