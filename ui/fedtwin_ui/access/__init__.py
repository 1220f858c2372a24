"""The web's side of access: the guard before every route, and the pages on which people sign in."""
