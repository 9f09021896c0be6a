"""`--cluster`: the cases on a Dask cluster. The key, the budget, the cache and the answers stay here."""
