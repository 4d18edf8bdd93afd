"""All SQL: the schema, its migrations, and every read and write."""
