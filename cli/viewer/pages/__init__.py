"""Each page has a function `values`, which reads what its template of the same name shows."""
