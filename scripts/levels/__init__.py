"""The calculations that fill the table of an example, on the geometries that the search wrote."""
