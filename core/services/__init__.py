"""The use cases that pages, commands and the API share. Permissions and audit live here."""
