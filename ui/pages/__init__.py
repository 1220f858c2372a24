"""The screens, in Dash."""
