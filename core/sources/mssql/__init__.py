"""SQL Server and Azure SQL. Microsoft's driver hands over rows as Arrow.

For 300,000 rows from Babelfish 4.2, that took 0.26 CPU seconds, and the SQLAlchemy reader 1.68.
"""
