"""Looks into a database as a user's own SQL would."""

import sqlalchemy as sa


def sql(database, query):
    with database.read() as connection:
        return [tuple(row) for row in connection.execute(sa.text(query))]


def one(database, query):
    [(value,)] = sql(database, query)
    return value if value is None or isinstance(value, str) else float(value)
