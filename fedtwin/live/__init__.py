"""What the server, its background jobs and the pages share about a plant that is being served."""
