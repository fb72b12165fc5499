"""The kinds of panel: each module has `draw(axes, result, **options) -> bool`, False if it has no data."""
