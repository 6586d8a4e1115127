"""The HTTP side: the gate, sign-in, downloads, the API and metrics."""
