"""The same work on a Dask cluster. Nothing else imports Dask."""
