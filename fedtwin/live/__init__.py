"""A plant that is being served: what the server, its jobs and the pages all need to know of it."""
