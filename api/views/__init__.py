"""The API's values as words, tables and HTML, for the terminal, the dashboard and reports alike."""
