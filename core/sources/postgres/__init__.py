"""The PostgreSQL reader: psycopg receives a binary COPY, and NumPy decodes it into Arrow.

We decode the COPY ourselves because it is faster than the ADBC driver, and safer. Reading a million
rows took the client 0.8 CPU seconds, where adbc-driver-postgresql 1.13 took 1.6. Version 1.8 of
that driver took 0.4, but aborts the process when a connection is lost.

PostgreSQL's manual describes the binary format under COPY.
"""
