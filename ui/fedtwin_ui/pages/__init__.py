"""The screens, in Dash. A module here adds one by defining `PAGE`: see `page.Page`."""
