"""The MySQL and MariaDB reader: PyMySQL holds the session, and NumPy decodes its packets.

We decode the packets ourselves, a column at a time, because no driver that we tried is both fast
and exact. In a one-off trial on 500,000 rows from MariaDB, this reader took 0.21 CPU seconds,
connectorx 0.4.6 took 0.24 and asyncmy 0.3 took 1.42. But connectorx cut a `decimal(36,20)` to ten
places and panicked on a zero date, and it holds a whole result in memory. PyMySQL's own decoder
makes a Python object of each value. The price is that `result.py` needs PyMySQL's private methods
to get the raw packets.

MySQL's manual describes the formats under "Binary Protocol Resultset".
"""

from importlib.util import find_spec

from core.sources.reader import missing_driver

if find_spec("pymysql") is None:
    raise missing_driver("mysql")
