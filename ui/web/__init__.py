"""The two web servers: the dashboard, which only reads, and the server that offers translation alone."""
