"""The web console: a static page, and the calls that it makes with its user's token."""
