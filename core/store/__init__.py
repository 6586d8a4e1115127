"""The workspace's state: tables, queries and migrations."""
